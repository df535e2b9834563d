"""Takes a text to verdicts: `python -m benchmarks.first_keep TEXT... --by line [--sheet mixture]`.

A throwaway lab, with a real service and worker, stages, reviews and releases sheets from `sheets/`. It prints
each phase's time and memory. Scores are read from the ledger. Exits non-zero unless each sheet earns a KEEP.
"""

import json
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib import resources
from pathlib import Path
from typing import Any

import click

from benchmarks.ngram import write_babble
from benchmarks.phases import Phases
from benchmarks.timing import run_command
from keepgate.cli.ledger import verify_file
from keepgate.client import Client, route
from keepgate.records import baseline_scores
from keepgate_kernels.device import open_device
from tests.support.lab import Lab

SHEETS = ("one-table", "m1-jump")
DATASET = "text"
WAIT_SECONDS = 600


@click.command(help=__doc__)
@click.argument("texts", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--tokens", type=int, help="In place of texts, generate this many tokens.")
@click.option(
    "--python", "megabytes", type=int, help="Take up to this many MB of .py files from the folders named."
)
@click.option("--by", type=click.Choice(["line", "paragraph", "file"]))
@click.option("--rows", default=14_287, help="In the panel and in each slice.")
@click.option("--slice-rows", type=int, help="In each slice, if not as many as in the panel.")
@click.option("--device", type=click.Choice(["cuda", "host"]), default="cuda")
@click.option("--ledger", type=click.Path(path_type=Path), help="Keep the lab's ledger in this file.")
@click.option("--replay", is_flag=True, help="Then generate from the last run's model, and replay that run.")
@click.option("--sheet", "sheets", multiple=True, default=SHEETS, show_default=True)
def main(
    texts: tuple[Path, ...],
    tokens: int | None,
    megabytes: int | None,
    device: str,
    sheets: tuple[str, ...],
    ledger: Path | None,
    replay: bool,
    **recipe: Any,
) -> None:
    if bool(texts) == bool(tokens):
        raise click.UsageError("give either texts or --tokens")
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab, Phases() as phases:
        phases.watch("service", lab.service.process.pid)
        phases.begin("start a worker")
        phases.watch("worker", lab.start_worker(devices=device).process.pid)
        phases.begin("prepare the input")
        if tokens:
            texts = (Path(folder, "tokens.bin"),)
            write_babble(open_device(device), tokens, *texts)
        elif megabytes:
            folders, texts = texts, (Path(folder, "python.jsonl"),)
            size = gather_python(folders, megabytes * 10**6, *texts)
            phases.end()
            print(f"{size:,} bytes of Python")
        add_dataset(lab, phases, texts, recipe)
        verdicts = [decide(lab, phases, name, device) for name in sheets]
        if replay:
            generate_and_replay(lab, phases, sheets[-1], device)
        phases.begin("export the ledger and verify it")
        export = Path(folder, "ledger.jsonl")
        lab.owner.export_ledger(export)
        entries = verify_file(export, lab.owner_key)["entries"]
        phases.end()
        print(f"The ledger's {entries} entries verify. They take {export.stat().st_size:,} bytes.")
        if ledger:
            shutil.copy(export, ledger)
    if set(verdicts) != {"KEEP"}:
        raise click.ClickException(f"the verdicts were {verdicts}")


def gather_python(folders: Sequence[Path], most_bytes: int, target: Path) -> int:
    """Writes different files as JSON Lines, each a document, and gives the bytes that they held."""
    seen, size = set[int](), 0
    with target.open("w") as file:
        for path in (path for folder in folders for path in sorted(folder.rglob("*.py")) if path.is_file()):
            if size >= most_bytes:
                break
            if hash(content := path.read_bytes()) not in seen:
                seen.add(hash(content))
                print(json.dumps({"text": content.decode(errors="replace")}), file=file)
                size += len(content)
    return size


def add_dataset(lab: Lab, phases: Phases, texts: Sequence[Path], recipe: Mapping[str, Any]) -> None:
    def progress(stage: str, done: int, total: int) -> None:
        phases.begin(f"dataset add: {stage}")

    began = time.perf_counter()
    progress("uploading", 0, 0)
    manifest = lab.author.add_dataset(DATASET, *texts, progress=progress, **recipe)["manifest"]
    phases.end()
    rows = [split["rows"] for split in (manifest["training"], manifest["panel"], *manifest["sealed"])]
    print(f"{time.perf_counter() - began:.1f} s to add the dataset. Training, panel and slices: {rows} rows")


def decide(lab: Lab, phases: Phases, name: str, device: str) -> str:
    def is_decided() -> bool:
        state = lab.owner.sheet(name)["state"]
        runs = list(lab.owner.runs(name))
        ended = sum(run["status"] not in ("queued", "running") for run in runs)
        phases.begin(f"{name}: {state}, {ended} of {len(runs)} runs ended")
        return bool(state == "decided")

    phases.begin(f"{name}: stage, review and release")
    text = (resources.files("keepgate_sheets") / f"{name}.yaml").read_text(encoding="utf-8")
    lab.launch(f"{text}device: {device}\n")
    lab.eventually(is_decided, WAIT_SECONDS)
    phases.end()
    report(lab.owner, name)
    return str(lab.owner.sheet(name)["verdict"])


def generate_and_replay(lab: Lab, phases: Phases, sheet: str, device: str) -> None:
    """Each command downloads the training split for itself, if it needs it."""
    run = max(run["id"] for run in lab.owner.runs(sheet))
    for command in ("generate", "replay"):
        phases.begin(f"keepgate {command} {run}")
        done = run_command(command, run, "--device", device, variables=lab.environment("lab-a"))
        phases.end()
        print(done.output, flush=True)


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
    print(flush=True)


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
