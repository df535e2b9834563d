"""How much a difference owes to which documents or groups were scored: the delete-one jackknife."""

import math
from collections import defaultdict
from collections.abc import Sequence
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
    # Leaving out a unit moves the total, at its full number of rows, by the root of this over (rows - size).
    squares: dict[int, int] = defaultdict(int)
    for difference, size in zip(differences, sizes, strict=True):
        squares[size] += (difference * rows - total * size) ** 2
    moves = Decimal(0)
    for size in sorted(squares):
        moves = _WORKING.add(moves, _WORKING.divide(squares[size], (rows - size) ** 2))
    jackknife = Fraction(moves) * (count - 1) / count / seeds**2
    variance = (jackknife + _UNSEEN) * scale**2
    return UnitSpread(
        max(2, rows**2 // int(math.sumprod(sizes, sizes))),
        _RECORDED.divide(variance.numerator, variance.denominator),
    )
