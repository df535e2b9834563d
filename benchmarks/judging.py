"""Times a verdict that reads results by row: `python -m benchmarks.judging`.

The files are in memory, so this is the service's own work: unpacking them, the pairings and the test.
"""

import time

import click
import numpy as np

from keepgate.rows.columns import bits_by_numpy, pack, unpack
from keepgate.rows.split import SplitRows
from keepgate.rules.explain import judge
from keepgate.rules.results import Pairings, Results, RunResult, Scores
from keepgate.rules.row_reader import RowReader
from tests.support.sheets import LAST, staged

# Arms, seeds, rows and units.
SIZES = ((2, 3, 14_287, 450), (64, 2, 14_287, 450), (2, 5, 200_000, 200_000), (2, 3, 21_000_000, 20_000))


def seconds_to_judge(arms: int, seeds: int, rows: int, units: int) -> float:
    random, files = np.random.default_rng(0), {}

    def scores(name: str, chance: float) -> Scores:
        hits = random.integers(100, size=rows, dtype=np.uint8) < 100 * chance
        files[name] = pack({"top1": hits})
        return Scores({"top1": int(hits.sum())}, name)

    sheet = staged(
        arms={f"a{arm}": {"kept_cells": 1 + arm} for arm in range(arms)},
        seeds=list(range(seeds)),
        controls=["a0", "unigram", "successor", "trigram"],
        bars={"ahead": "beats(a0) and wins(a0) > 0"},
    )
    runs = [
        RunResult(arm, seed, {LAST: scores(f"{arm} {seed}", 0.4 if arm == "a0" else 0.5)}, f"{arm} {seed}")
        for arm, seed in sheet.runs("")
    ]
    baselines = {name: scores(name, 0.3) for name in sheet.baselines}
    split = {f"{name}/top1": unpack(files[name], rows)["top1"] for name in baselines}
    split_file = pack(split | ({"unit": np.arange(rows) * units // rows} if units < rows else {}))
    began = time.process_time()
    reader = RowReader(
        lambda: SplitRows.from_columns(rows, unpack(split_file, rows)),
        lambda name: unpack(files[name], rows),
        "top1",
        bits_by_numpy,
    )
    judgement = judge(sheet, Results(sheet.seeds_for(""), runs, baselines, pairings=Pairings(reader=reader)))
    assert len(judgement.effects) == 4 * (arms - 1) and judgement.verdict != "blocked"
    return time.process_time() - began


@click.command(help=__doc__)
def main() -> None:
    for arms, seeds, rows, units in SIZES:
        seconds = seconds_to_judge(arms, seeds, rows, units)
        click.echo(f"{arms * seeds} runs, {rows:,} rows in {units:,} units: {seconds:.3f} CPU seconds")


if __name__ == "__main__":
    main()
