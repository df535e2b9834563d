"""How much a difference owes to which documents or groups were scored: the delete-one jackknife."""

import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from typing import NamedTuple

from keepgate.structs import Struct

# Hits can agree, or differ alike in every unit, by chance. As in the "plus four" interval for a proportion,
# the variance is that of four more rows on which the sides differ by the least amount.
_UNSEEN = 4
_WORKING = Context(prec=40, rounding=ROUND_CEILING)
_RECORDED = Context(prec=12, rounding=ROUND_CEILING)


class UnitSpread(NamedTuple):
    """All that the test needs of the rows, however many there are."""

    units: int
    """As many equal units as would weigh the same: (Σ rows)² / Σ rows², rounded down, and 2 at least."""
    variance: Decimal
    """Of the difference in the metric, rounded up to 12 digits."""


class Alike(Struct):
    """The units that have one number of rows, with the sum of their differences and of those squared."""

    size: int
    count: int
    total: int
    squares: int


def by_size(differences: Sequence[int], sizes: Sequence[int]) -> list[Alike]:
    """For each unit, one side's total less the other's, summed over the seeds; and its rows."""
    grouped = defaultdict(list)
    for difference, size in zip(differences, sizes, strict=True):
        grouped[size].append(difference)
    return [
        Alike(size, len(alike), sum(alike), int(math.sumprod(alike, alike)))
        for size, alike in sorted(grouped.items())
    ]


def spread_of(units: Sequence[Alike], scale: Fraction, seeds: int) -> UnitSpread:
    """Of two or more units, from the smallest to the largest.

    One seed's difference over all units, times `scale`, is its difference in the metric.
    """
    count = rows = total = weight = 0
    for alike in units:
        count, total = count + alike.count, total + alike.total
        rows, weight = rows + alike.count * alike.size, weight + alike.count * alike.size**2
    moves = Decimal(0)
    for alike in units:
        # Leaving out a unit moves the total, at its full number of rows, by
        # (difference * rows - total * size) / (rows - size). This is the sum of those tops' squares.
        share = total * alike.size
        squares = alike.squares * rows**2 - 2 * rows * share * alike.total + alike.count * share**2
        moves = _WORKING.add(moves, _WORKING.divide(squares, (rows - alike.size) ** 2))
    # The jackknife's variance is `top / bottom`.
    top, bottom = moves.as_integer_ratio()
    top, bottom = top * (count - 1), bottom * count * seeds**2
    variance = _RECORDED.divide((top + _UNSEEN * bottom) * scale.numerator**2, bottom * scale.denominator**2)
    return UnitSpread(max(2, rows**2 // weight), variance)
