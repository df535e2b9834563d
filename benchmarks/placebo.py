"""A real placebo: `python -m benchmarks.placebo TEXT`.

The `single` arm of bvg-k.yaml is trained with 63, 64 and 65 rows a batch, which cannot matter, on many seeds.
The seeds are dealt into sheets with 64 as the control, which are judged by bvg-k's band and by `beats`.
"""

import itertools
import pkgutil
from fractions import Fraction
from pathlib import Path

import click
import numpy as np

from benchmarks.false_keeps import ALPHA
from benchmarks.texts import splits
from keepgate.rules.evaluate import ceil_sqrt
from keepgate.stats.paired import paired_interval
from keepgate.stats.units import by_size, spread_of
from keepgate_kernels.device import open_device
from keepgate_kernels.job import Run
from keepgate_kernels.trainers import TRAINERS

CONTROL, PLACEBOS = 64, (63, 65)
BATCHES = 4096


def hits_by_seed(text: Path, device: str, batch_rows: int, seeds: int) -> np.ndarray:
    training, panel = splits(text)
    trainer = TRAINERS["discrete"]
    config = trainer.config(batches=BATCHES, batch_rows=batch_rows).resolve(
        training.vocabulary, len(training)
    )
    job = pkgutil.resolve_name(trainer.job)(
        open_device(device), training, [Run(config, seed) for seed in range(seeds)]
    )
    job.advance(dict.fromkeys(range(seeds), BATCHES))
    return np.array([job.score(run, panel).by_row["top1"] for run in range(seeds)], int)


def clears_band(leads: np.ndarray) -> bool:
    disagreements = np.abs(leads).sum(axis=1).tolist()
    return all(
        count >= 16 and lead >= ceil_sqrt(4 * count)
        for lead, count in zip(leads.sum(axis=1), disagreements, strict=True)
    )


def beats(ours: np.ndarray, theirs: np.ndarray, documents: np.ndarray) -> bool:
    differences = np.bincount(documents, (ours - theirs).sum(axis=0)).astype(int)
    spread = spread_of(by_size(differences.tolist(), np.bincount(documents).tolist()), Fraction(1), len(ours))
    totals = (side.sum(axis=1).tolist() for side in (ours, theirs))
    return paired_interval(*totals, spread, ALPHA / len(PLACEBOS)).is_above(0)


@click.command(help=__doc__)
@click.argument("text", type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", default=200)
@click.option("--device", type=click.Choice(["cuda", "host"]), default="host")
def main(text: Path, seeds: int, device: str) -> None:
    panel = splits(text)[1]
    documents = np.unique(np.cumsum(panel.tokens == 0)[panel.positions], return_inverse=True)[1]
    hits = {rows: hits_by_seed(text, device, rows, seeds) for rows in (CONTROL, *PLACEBOS)}
    click.echo("| Seeds a sheet | Sheets | KEEP by the band | KEEP by `beats` |\n|---|---|---|---|")
    for count in (2, 3, 5):
        sheets = [list(dealt) for dealt in itertools.batched(range(seeds - seeds % count), count)]
        pairs = [[(hits[rows][dealt], hits[CONTROL][dealt]) for rows in PLACEBOS] for dealt in sheets]
        by_band = sum(any(clears_band(ours - theirs) for ours, theirs in arms) for arms in pairs)
        by_test = sum(any(beats(ours, theirs, documents) for ours, theirs in arms) for arms in pairs)
        click.echo(f"| {count} | {len(sheets)} | {by_band} | {by_test} |")


if __name__ == "__main__":
    main()
