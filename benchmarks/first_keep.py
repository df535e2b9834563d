"""Takes a text to verdicts: `python -m benchmarks.first_keep TEXT... --by line [--sheet mixture]`.

A throwaway lab, with a real service and worker, stages, reviews and releases sheets from `sheets/`.
Every figure is read from its ledger. Exits non-zero unless each sheet earns a KEEP.
"""

import shutil
import tempfile
import time
from collections.abc import Mapping
from datetime import datetime
from importlib import resources
from pathlib import Path
from typing import Any

import click

from keepgate.cli.ledger import verify_file
from keepgate.client import Client, route
from keepgate.records import baseline_scores
from tests.support.lab import Lab

SHEETS = ("one-table", "m1-jump")
DATASET = "text"
WAIT_SECONDS = 600


@click.command(help=__doc__)
@click.argument("texts", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--by", type=click.Choice(["line", "paragraph", "file"]), default="line")
@click.option("--rows", default=14_287, help="In the panel and in each slice.")
@click.option("--device", type=click.Choice(["cuda", "host"]), default="cuda")
@click.option("--ledger", type=click.Path(path_type=Path), help="Keep the lab's ledger in this file.")
@click.option("--sheet", "sheets", multiple=True, default=SHEETS, show_default=True)
def main(
    texts: tuple[Path, ...], by: str, rows: int, device: str, sheets: tuple[str, ...], ledger: Path | None
) -> None:
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
        lab.start_worker(devices=device)
        began = time.perf_counter()
        lab.author.add_dataset(DATASET, *texts, by=by, rows=rows)
        print(f"{time.perf_counter() - began:.1f} s to add the dataset")
        verdicts = []
        for name in sheets:
            text = (resources.files("keepgate_sheets") / f"{name}.yaml").read_text(encoding="utf-8")
            verdicts.append(lab.decided(lab.launch(f"{text}device: {device}\n"), WAIT_SECONDS)["verdict"])
            report(lab.owner, name)
        export = Path(folder, "ledger.jsonl")
        lab.owner.export_ledger(export)
        print(f"\nThe ledger's {verify_file(export, lab.owner_key)['entries']} entries verify.")
        if ledger:
            shutil.copy(export, ledger)
    if set(verdicts) != {"KEEP"}:
        raise click.ClickException(f"the verdicts were {verdicts}")


def report(client: Client, name: str) -> None:
    entries = list(client.ledger(sheet=name))

    def data(kind: str) -> list[Any]:
        return [entry["data"] for entry in entries if entry["kind"] == kind]

    records = data("record")
    at = {entry["kind"]: datetime.fromisoformat(entry["at"]) for entry in entries}
    judgement = client.sheet(name)["judgement"]
    print(f"\n{name}: {judgement['verdict']} on {records[0]['device']['name']}. {judgement['reason']}")
    print(f"standing: {judgement['standing']} {judgement['caveats']}")
    print(f"{(at['verdict'] - at['released']).total_seconds():.2f} s from the release to the verdict")

    print("development panel")
    for baseline, metrics in client.dataset(DATASET)["baselines"].items():
        show(baseline, metrics)
    for record in records:
        metrics = record["checkpoints"][-1]["metrics"]
        size = len(client.download(route("runs", record["run"], "model")))
        more = f"{size:>9,} bytes  {record['model_digest'][:8]}"
        show(f"{record['arm']}, seed {record['seed']}", metrics, more)

    for scored in data("slice_scored"):
        print(f"{judgement['basis']} slice")
        opened = data("slice_opened")
        baselines = opened[0]["baselines"] if opened else practice_baselines(client)
        for baseline, scores in baseline_scores(baselines).items():
            show(baseline, scores.metrics)
        for score in scored["scores"]:
            show(f"{score['arm']}, seed {score['seed']}", score["metrics"])


def practice_baselines(client: Client) -> str:
    """A rehearsal opens no slice: these came with the dataset."""
    (added,) = (entry["data"] for entry in client.ledger(kind="dataset_added"))
    return str(added["baselines"][added["manifest"]["practice"]["baselines"]])


def show(label: str, metrics: Mapping[str, Any], more: str = "") -> None:
    more = (
        "".join(
            f"{name} {metrics[name]}  " for name in ("bits", "bpb", "tokens_per_second") if name in metrics
        )
        + more
    )
    print(f"  {label:<24} top-1 {metrics['top1']:>6,}  top-8 {metrics['top8']:>6,}  {more}".rstrip())


if __name__ == "__main__":
    main()
