"""Times a warm worker: `python -m benchmarks.worker TEXT [--device cuda] [--redis]`.

A throwaway lab runs the four K16 runs several times. Each time is from the release's ledger entry: to the
claim's, to the first checkpoint that a client can read, and to the verdict's. Then the owner stops a run.
"""

import contextlib
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import click

from tests.support.lab import Lab
from tests.support.servers import Redis
from tests.support.small import sheet_text

K16 = {"config": {"kept_cells": 16, "start": "sixteen"}, "arms": {"A": {}, "R": {"objective": "R"}}}
SETTLE_SECONDS = 0.3


def entry_times(lab: Lab, name: str) -> dict[str, datetime]:
    return {entry["kind"]: datetime.fromisoformat(entry["at"]) for entry in lab.owner.ledger(sheet=name)}


def time_sheet(lab: Lab, name: str, device: str) -> dict[str, float]:
    lab.launch(sheet_text(name, **K16, device=device))
    while not any(run["metrics"] for run in lab.owner.runs(name)):
        time.sleep(0.005)
    scored = datetime.now(UTC)
    lab.decided(name)
    at = entry_times(lab, name)
    ends = {"claim": at["claimed"], "first checkpoint": scored, "verdict": at["verdict"]}
    return {f"release to {what}": (end - at["released"]).total_seconds() for what, end in ends.items()}


def time_stop(lab: Lab, name: str, device: str) -> dict[str, float]:
    lab.launch(sheet_text(name, config={"batches": 2**31 - 1}, device=device))
    lab.eventually(lambda: any(run["step"] for run in lab.owner.runs(name)))
    lab.owner.stop(name)
    lab.decided(name)
    at = entry_times(lab, name)
    return {"stop to verdict": (at["verdict"] - at["stopped"]).total_seconds()}


@click.command(help=__doc__)
@click.argument("text", type=click.Path(exists=True, path_type=Path))
@click.option("--device", type=click.Choice(["cuda", "host"]), default="cuda")
@click.option("--redis", is_flag=True, help="Use Redis rather than the embedded broker.")
@click.option("--repeats", default=5)
def main(text: Path, device: str, redis: bool, repeats: int) -> None:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        broker_url = stack.enter_context(Redis()).url if redis else None
        lab = stack.enter_context(Lab(folder, broker_url=broker_url))
        lab.start_worker(devices=device)
        lab.author.add_dataset("text", text)
        time_sheet(lab, "warm-up", device)
        samples = []
        for turn in range(repeats):
            time.sleep(SETTLE_SECONDS)
            samples.append(time_sheet(lab, f"k16-{turn}", device) | time_stop(lab, f"stop-{turn}", device))
    for what in samples[0]:
        times = [1000 * sample[what] for sample in samples]
        click.echo(f"{what:28} median {statistics.median(times):7.0f} ms   worst {max(times):7.0f} ms")


if __name__ == "__main__":
    main()
