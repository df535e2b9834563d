"""How much a difference owes to which documents or groups were scored: the delete-one jackknife."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from typing import NamedTuple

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


def unit_spread(
    differences: Sequence[int], sizes: Sequence[int], scale: Fraction, seeds: int
) -> UnitSpread | None:
    """None for fewer than two units, which show no spread.

    For each unit, `differences` has one side's total less the other's, summed over `seeds`, and `sizes` has
    its rows. One seed's difference over all units, times `scale`, is its difference in the metric.
    """
    count, rows, total = len(sizes), sum(sizes), sum(differences)
    if count < 2:
        return None
    moves = Decimal(0)
    for size, alike in sorted(_by_size(differences, sizes).items()):
        # Leaving out a unit moves the total, at its full number of rows, by
        # (difference * rows - total * size) / (rows - size). This is the sum of those tops' squares.
        share = total * size
        squares = int(math.sumprod(alike, alike)) * rows**2 - 2 * rows * share * sum(alike)
        squares += len(alike) * share**2
        moves = _WORKING.add(moves, _WORKING.divide(squares, (rows - size) ** 2))
    jackknife = Fraction(moves) * (count - 1) / count / seeds**2
    variance = (jackknife + _UNSEEN) * scale**2
    return UnitSpread(
        max(2, rows**2 // int(math.sumprod(sizes, sizes))),
        _RECORDED.divide(variance.numerator, variance.denominator),
    )


def _by_size(differences: Sequence[int], sizes: Sequence[int]) -> Mapping[int, Sequence[int]]:
    if sizes.count(sizes[0]) == len(sizes) == len(differences):
        return {sizes[0]: differences}
    grouped = defaultdict(list)
    for difference, size in zip(differences, sizes, strict=True):
        grouped[size].append(difference)
    return grouped
