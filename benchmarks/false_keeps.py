"""Simulates how often `beats` keeps an arm: `python -m benchmarks.false_keeps`.

Every sheet has one control and an `alpha` of 0.05. It is a false KEEP if any arm with no effect passes.
Exits non-zero if some rate is above `alpha` by more than the simulation's own noise.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import click
import numpy as np

from keepgate.stats.paired import paired_interval
from keepgate.stats.student import critical_value
from keepgate.stats.units import by_size, spread_of

ALPHA = Fraction(1, 20)
SEEDS = (2, 3, 5, 10)
ARMS = (1, 5, 50)


@dataclass(frozen=True)
class World:
    """A row is a hit with a chance of a half, moved by these three kinds of luck (standard deviations)."""

    name: str
    documents: int
    rows: int
    """In a typical document."""
    seed_luck: float = 0.002
    """Of one run, on all its rows."""
    document_luck: float = 0.0
    """Of one arm on one document, whatever the seed. It makes a document's rows alike."""
    heavy_tails: bool = False
    """Luck follows t with 3 degrees of freedom, and the lengths of documents are log-normal."""
    by_row: bool = True
    holds: bool = True
    """Whether the test's assumptions do. If not, one run in ten collapses, and the control is a baseline."""


WORLDS = (
    World("200 documents", 200, 50, document_luck=0.02),
    World("5 documents", 5, 200, document_luck=0.02),
    World("rows alike within each of 30 documents", 30, 300, document_luck=0.2),
    World("heavy tails, 30 uneven documents", 30, 100, 0.01, 0.05, heavy_tails=True),
    World("seeds vary 10 times more than rows", 100, 100, 0.05),
    World("40 single rows", 40, 1, 0.0, 0.4),
    World("one number a run", 1, 10_000, 0.02, by_row=False),
    World("one number a run, heavy tails", 1, 10_000, 0.02, heavy_tails=True, by_row=False),
    World("one coarse number a run (hits of 20)", 1, 20, by_row=False),
)
SKEWED = World("one run in ten collapses, against a baseline", 1, 10_000, 0.002, by_row=False, holds=False)


def draw(world: World, random: np.random.Generator, seeds: int, effects: np.ndarray):
    """Hits by arm, seed and document, with the control first; and each document's rows."""

    def luck(*shape: int) -> np.ndarray:
        return random.standard_t(3, shape) / math.sqrt(3) if world.heavy_tails else random.normal(size=shape)

    sizes = np.full(world.documents, world.rows)
    if world.heavy_tails and world.by_row:
        sizes = np.ceil(sizes * random.lognormal(0, 1.5, world.documents)).astype(int)
    arms = 1 + len(effects)
    chance = 0.5 + np.append(0, effects)[:, None, None] + world.seed_luck * luck(arms, seeds, 1)
    chance = chance + world.document_luck * luck(arms, 1, world.documents)
    if not world.holds:
        chance += 0.02 - 0.2 * (random.random(chance.shape) < 0.1)
    hits = random.binomial(sizes, chance.clip(0, 1))
    if not world.holds:
        hits[0] = sizes // 2
    return hits, sizes


def kept(world: World, hits: np.ndarray, sizes: np.ndarray) -> Iterator[int]:
    """The judged arms that beat the control, by their place."""
    arms, seeds = len(hits) - 1, hits.shape[1]
    level, totals = ALPHA / arms, hits.sum(axis=2)
    leads = totals[1:] - totals[0]
    # An arm that is well short on the seeds' width alone cannot pass, and most are.
    width = float(critical_value(seeds - 1, level)) * leads.std(axis=1, ddof=1) / math.sqrt(seeds)
    for arm in np.flatnonzero(leads.mean(axis=1) > 0.99 * width).tolist():
        spread = None
        if world.by_row:
            differences = (hits[arm + 1] - hits[0]).sum(axis=0)
            spread = spread_of(by_size(differences.tolist(), sizes.tolist()), Fraction(1), seeds)
        if paired_interval(totals[arm + 1].tolist(), totals[0].tolist(), spread, level).is_above(0):
            yield arm


def false_keep_rate(world: World, seeds: int, arms: int, sheets: int) -> float:
    random = np.random.default_rng([seeds, arms, world.documents, world.rows])
    draws = (draw(world, random, seeds, np.zeros(arms)) for _ in range(sheets))
    return sum(next(kept(world, *drawn), None) is not None for drawn in draws) / sheets


def run_deviation(world: World) -> float:
    """The standard deviation of one run's share of hits, over seeds and choices of documents."""
    hits, sizes = zip(
        *(draw(world, np.random.default_rng(n), 1, np.zeros(9)) for n in range(200)), strict=True
    )
    return float(np.std([some.sum(axis=(1, 2)) / rows.sum() for some, rows in zip(hits, sizes, strict=True)]))


def power(world: World, seeds: int, arms: int, effect: float, sheets: int) -> float:
    """How often the one arm that is better, by this share of rows, is kept."""
    random = np.random.default_rng([seeds, arms, world.documents, world.rows, 1])
    effects = np.append(effect, np.zeros(arms - 1))
    draws = (draw(world, random, seeds, effects) for _ in range(sheets))
    return sum(next(kept(world, *drawn), None) == 0 for drawn in draws) / sheets


def most_by_chance(sheets: int) -> float:
    """A test at exactly `alpha` shows a higher rate than this in about one simulation in a thousand."""
    return float(ALPHA) + 3.1 * math.sqrt(ALPHA * (1 - ALPHA) / sheets)


def _table(title: str, rows: Iterator[tuple[str, list[list[float]]]]) -> None:
    click.echo(f"\n{title}, in %, with {' / '.join(map(str, ARMS))} arms\n")
    click.echo(f"| Data | {' | '.join(f'{seeds} seeds' for seeds in SEEDS)} | All |")
    click.echo(f"{'|---' * (2 + len(SEEDS))}|")
    for name, cells in rows:
        texts = (" / ".join(f"{100 * rate:.1f}".removesuffix(".0") for rate in cell) for cell in cells)
        click.echo(f"| {name} | {' | '.join(texts)} | {100 * np.mean(cells):.1f} |")


@click.command(help=__doc__)
@click.option("--sheets", default=1000, help="For each false KEEP rate; a tenth as many for each power.")
def main(sheets: int) -> None:
    rates = {
        world: [[false_keep_rate(world, seeds, arms, sheets) for arms in ARMS] for seeds in SEEDS]
        for world in (*WORLDS, SKEWED)
    }
    _table("Sheets with a false KEEP", ((world.name, cells) for world, cells in rates.items()))

    def powers(world: World, effect: float) -> list[list[float]]:
        return [[power(world, seeds, arms, effect, sheets // 10) for arms in ARMS] for seeds in SEEDS]

    # Where ten deviations are more than the half of the rows that is left to win, there is no such effect.
    effects = {world: 10 * run_deviation(world) for world in WORLDS}
    _table(
        "An effect of ten standard deviations is kept",
        ((world.name, powers(world, effect)) for world, effect in effects.items() if effect < 0.55),
    )
    if max(itertools.chain(*itertools.chain(*map(rates.get, WORLDS)))) > most_by_chance(sheets):
        raise click.ClickException("a false KEEP rate is above alpha")


if __name__ == "__main__":
    main()
