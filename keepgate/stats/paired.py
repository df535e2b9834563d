"""A paired t interval whose width counts both the luck of training and the choice of documents.

Each source of variation has its own critical value, and the two widths add as squares (Banerjee's interval).
Pooling their degrees of freedom instead is too bold with few seeds, which can agree closely by chance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from functools import cached_property

from keepgate.numbers import Exact, magnitude
from keepgate.stats.student import critical_value
from keepgate.stats.units import UnitSpread

SHOWN_DIGITS = 6
# A reported number this near to a fraction with such a denominator is taken to be a share of that many rows.
_MOST_ROWS = 10_000
_SINGLE_PRECISION = Fraction(1, 2**22)


@dataclass(frozen=True)
class Interval:
    """Each end is a one-sided bound on the true difference, at the level that it was made for."""

    estimate: Fraction
    reach_squared: Fraction

    def is_above(self, margin: Exact) -> bool:
        lead = self.estimate - margin
        return lead > 0 and lead * lead > self.reach_squared

    def mirrored(self) -> "Interval":
        return Interval(-self.estimate, self.reach_squared)

    @cached_property
    def reach(self) -> Fraction:
        """The distance from the estimate to either end, to 40 digits."""
        context = Context(prec=40)
        return Fraction(context.sqrt(context.divide(*self.reach_squared.as_integer_ratio())))

    @property
    def low(self) -> Decimal:
        return rounded(self.estimate - self.reach, ROUND_FLOOR)

    @property
    def high(self) -> Decimal:
        return rounded(self.estimate + self.reach, ROUND_CEILING)


def rounded(number: Exact, rounding: str | None = None) -> Decimal:
    """For the record and for display. Nothing is decided on it."""
    return Context(prec=SHOWN_DIGITS, rounding=rounding or "ROUND_HALF_EVEN").divide(
        *number.as_integer_ratio()
    )


def paired_interval(
    ours: Sequence[Exact], theirs: Sequence[Exact], spread: UnitSpread | None, level: Fraction
) -> Interval:
    """From each side's score on two or more seeds, and the spread over units if there are results by row."""
    seeds = len(ours)
    differences = [one - other for one, other in zip(ours, theirs, strict=True)]
    total, squares = sum(differences), sum(difference**2 for difference in differences)
    estimate, variance = Fraction(total, seeds), Fraction(seeds * squares - total**2, seeds * (seeds - 1))
    if spread is None:
        # Coarse scores can tie by chance, which would pass for no variation at all.
        variance = max(variance, _grain([*ours, *theirs]) ** 2 / 6)
    reach_squared = critical_value(seeds - 1, level) ** 2 * variance / seeds
    if spread is not None:
        reach_squared += critical_value(spread.units - 1, level) ** 2 * Fraction(spread.variance)
    return Interval(estimate, reach_squared)


def _grain(scores: Sequence[Exact]) -> Fraction:
    """The largest step that every score is a multiple of: 1 for counts, 1/173 for shares of 173 rows."""
    fractions = [_as_share(score) for score in set(scores)]
    return Fraction(
        math.gcd(*(score.numerator for score in fractions)),
        math.lcm(*(score.denominator for score in fractions)),
    )


def _as_share(score: Exact) -> Exact:
    if score.denominator <= _MOST_ROWS:
        return score
    share = Fraction(score).limit_denominator(_MOST_ROWS)
    return share if abs(share - score) <= magnitude(score) * _SINGLE_PRECISION else score
