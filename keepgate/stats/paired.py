"""A paired t interval whose width counts both the luck of training and the choice of documents.

Each source of variation has its own critical value, and the two widths add as squares (Banerjee's interval).
Pooling their degrees of freedom instead is too bold with few seeds, which can agree closely by chance.
"""

import math
import operator
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction

from keepgate.numbers import Exact, magnitude
from keepgate.stats.student import critical_value
from keepgate.stats.units import UnitSpread
from keepgate.structs import Struct

SHOWN_DIGITS = 6
_WORKING = Context(prec=40)
_NEAREST, _DOWN, _UP = (Context(SHOWN_DIGITS, way) for way in (ROUND_HALF_EVEN, ROUND_FLOOR, ROUND_CEILING))
# A reported number this near to a fraction with such a denominator is taken to be a share of that many rows.
_MOST_ROWS = 10_000
_SINGLE_PRECISION = Fraction(1, 2**22)


class Interval(Struct):
    """Each end is a one-sided bound on the true difference, at the level that it was made for."""

    estimate: Fraction
    reach_squared: Fraction

    def is_above(self, margin: Exact) -> bool:
        lead = self.estimate - margin
        return lead > 0 and lead * lead > self.reach_squared

    def mirrored(self) -> "Interval":
        return Interval(-self.estimate, self.reach_squared)

    def ends(self) -> tuple[Decimal, Decimal]:
        """Rounded outwards, from a reach of 40 digits."""
        reach, unit = _WORKING.sqrt(
            _WORKING.divide(*self.reach_squared.as_integer_ratio())
        ).as_integer_ratio()
        top, bottom = self.estimate.as_integer_ratio()
        middle, half, scale = top * unit, reach * bottom, bottom * unit
        return _DOWN.divide(middle - half, scale), _UP.divide(middle + half, scale)


def rounded(number: Exact) -> Decimal:
    """For the record and for display. Nothing is decided on it."""
    return _NEAREST.divide(*number.as_integer_ratio())


def paired_interval(
    ours: Sequence[Exact], theirs: Sequence[Exact], spread: UnitSpread | None, level: Fraction
) -> Interval:
    """From each side's score on two or more seeds, and the spread over units if there are results by row."""
    seeds = len(ours)
    differences = list(map(operator.sub, ours, theirs))
    total, squares = sum(differences), sum(map(operator.mul, differences, differences))
    # The variance between seeds is `top / bottom`. Each step with a Fraction would cost far more.
    top: Exact = seeds * squares - total**2
    bottom = seeds * (seeds - 1)
    if spread is None:
        # Coarse scores can tie by chance, which would pass for no variation at all.
        step, parts = _grain({*ours, *theirs})
        if top * 6 * parts**2 < step**2 * bottom:
            top, bottom = step**2, 6 * parts**2
    top, bottom = _squared_reach(top, bottom * seeds, seeds - 1, level)
    if spread is not None:
        more, below = _squared_reach(*spread.variance.as_integer_ratio(), spread.units - 1, level)
        top, bottom = top * below + more * bottom, bottom * below
    return Interval(Fraction(total, seeds), Fraction(top, bottom))


def _squared_reach(top: Exact, bottom: int, degrees: int, level: Fraction) -> tuple[Exact, int]:
    """As a ratio, from that of a variance."""
    t = critical_value(degrees, level)
    return t.numerator**2 * top, t.denominator**2 * bottom


def _grain(scores: Iterable[Exact]) -> tuple[int, int]:
    """The largest ratio that every score is a multiple of: 1/1 for counts, 1/173 for shares of 173 rows."""
    tops, bottoms = zip(*[_as_share(score).as_integer_ratio() for score in scores], strict=True)
    return math.gcd(*tops), math.lcm(*bottoms)


def _as_share(score: Exact) -> Exact:
    if score.denominator <= _MOST_ROWS:
        return score
    share = Fraction(score).limit_denominator(_MOST_ROWS)
    return share if abs(share - score) <= magnitude(score) * _SINGLE_PRECISION else score
