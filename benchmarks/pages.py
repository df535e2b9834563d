"""Times every page of the dashboard: `python -m benchmarks.pages FOLDER [--size fresh --size large]`.

FOLDER keeps the labs that benchmarks.labs makes. A worker adds a sheet of 128 runs to a copy of each.
"""

import statistics
import time
from pathlib import Path

import click
import httpx2

from benchmarks.labs import SIZES, Served, copy_of, served
from benchmarks.timing import cpu_seconds
from keepgate import local
from tests.support.lab import ANSWERS, PASSPHRASE
from tests.support.small import sheet_text

WIDE = {
    "arms": {f"k{kept}": {"kept_cells": kept} for kept in (1, 2, 4, 8, 16, 32, 64, 128)},
    "seeds": list(range(16)),
    "checkpoints": list(range(20, 200, 20)),
    "bars": {"beats": "top1 > unigram.top1 + noise", "learns": "top8 > start.top8", "wide": "cells >= 128"},
}


def add_wide_sheet(lab: Served) -> int:
    """Gives the id of its first run."""
    owner = lab.client("owner")
    staged = lab.client("lab-a").stage(sheet_text("wide", **WIDE))
    lab.client("reviewer").review("wide", "FIT", **ANSWERS)
    owner.release("wide", staged["phrase"], PASSPHRASE)
    settings, log = {"KEEPGATE_DEVICES": "host"}, lab.home / "worker.log"
    with local.start_worker(lab.home, lab.url, lab.tokens["local-worker"], lab.owner_key, settings, log):
        owner.wait("wide")
    return int(next(owner.runs("wide"))["id"])


def pages(lab: Served, run: int) -> dict[str, str]:
    waiting = next(lab.client("owner").sheets(state="fit"))["name"]
    return {
        "inbox": "/",
        "sheet, to release": f"/sheets/{waiting}",
        "sheet, 128 runs": "/sheets/wide",
        "result, 10 runs": "/sheets/sheet-0/result",
        "result, 128 runs": "/sheets/wide/result",
        "run": f"/runs/{run}",
        "compare 8 runs": "/compare?" + "&".join(f"run={run + 16 * arm}" for arm in range(8)),
        "board": "/datasets/text/board",
        "sheets": "/sheets",
        "sheets, by verdict": "/sheets?sort=-verdict",
        "sheets, filtered": "/sheets?lab=lab-b&verdict=negative&setting=kept_cells=16",
        "sheets, rare text": "/sheets?q=dose+of+200+",
        "runs": "/runs",
        "runs, by sheet": "/runs?sort=sheet",
        "runs, filtered": "/runs?lab=lab-b&verdict=negative&dataset=text",
        "runs, filtered and sorted": "/runs?dataset=text&status=finished&sort=-lab",
        "runs, one filter, sorted": "/runs?dataset=text&sort=-verdict",
        "runs, no match": "/runs?dataset=text&lab=lab-a&status=finished&verdict=blocked",
        "runs, common setting": "/runs?setting=objective=R",
        "runs, two settings": "/runs?setting=objective=R+kept_cells=16",
        "runs, rare setting": "/runs?setting=kept_cells=128",
        "runs, sorted by a setting": "/runs?sort=-setting.kept_cells",
        "runs, sorted by a metric": "/runs?sort=-metric.top1",
        "runs, the same, filtered": "/runs?sort=setting.batches&lab=lab-b&verdict=negative",
        "runs, the same, no match": "/runs?sort=setting.kept_cells&dataset=text&verdict=blocked",
        "runs, common text": "/runs?q=unigram",
        "runs, rare text": "/runs?q=dose+of+200+",
        "sign-in": "/sign-in",
        "ledger entry": "/ledger/20",
        # The first of these starts a check of the whole ledger, which on a large lab outlasts them.
        "ledger": "/ledger",
        "ledger, one sheet": "/ledger?sheet=sheet-0&kind=record",
    }


def measure(lab: Served, repeats: int) -> None:
    paths = pages(lab, add_wide_sheet(lab))
    click.echo(f"{'milliseconds':28}{'first':>8}{'median':>8}{'worst':>8}{'CPU':>8}{'KiB':>8}")
    with httpx2.Client(base_url=lab.url, timeout=600) as browser:
        browser.post("/sign-in", data={"token": lab.tokens["owner"]})
        for label, path in paths.items():
            times, cpu = [], 0.0
            for repeat in range(repeats + 1):
                if repeat == 1:
                    cpu = cpu_seconds(lab.child.process.pid)
                began = time.perf_counter()
                page = browser.get(path).raise_for_status()
                times.append(time.perf_counter() - began)
            cpu = (cpu_seconds(lab.child.process.pid) - cpu) / repeats
            seconds = times[0], statistics.median(times[1:]), max(times[1:]), cpu
            figures = "".join(f"{1000 * each:8.1f}" for each in seconds)
            click.echo(f"{label:28}{figures}{len(page.content) / 1024:8.0f}")
        began = time.perf_counter()
        while "Check again" not in (text := browser.get("/ledger").text):
            time.sleep(0.5)
        outcome = "verifies" if "<h2>Verifies" in text else "DOES NOT VERIFY"
        click.echo(f"{time.perf_counter() - began:.1f} s later the ledger's page says that it {outcome}")


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--size", "sizes", type=click.Choice(list(SIZES)), multiple=True, default=["fresh", "large"])
@click.option("--repeats", default=20, show_default=True)
def main(folder: Path, sizes: list[str], repeats: int) -> None:
    for size in sizes:
        click.echo(f"\n{size}: {10 * SIZES[size] + 128:,} records")
        with copy_of(folder, size) as copy, served(copy) as lab:
            measure(lab, repeats)


if __name__ == "__main__":
    main()
