"""How a metric follows from its column. A command does not declare it: the reported number shows it."""

import math
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from fractions import Fraction

from keepgate.numbers import Exact
from keepgate.sheet.facts import MetricFacts

# A trainer may add up its rows in single precision.
_TOLERANCE = 1e-5

Total = tuple[float, int]
"""A column's sum over some rows, and how many those are."""


class Form(Enum):
    SUM = "sum"
    MEAN = "mean"
    PERCENT = "percent"
    ROOT_MEAN = "root of the mean"

    def of(self, total: float, rows: int) -> float:
        if self is Form.SUM:
            return total
        mean = total / rows
        return mean if self is Form.MEAN else 100 * mean if self is Form.PERCENT else math.sqrt(max(0, mean))

    def gives(self, value: Exact, total: float, rows: int) -> bool:
        """Whether the value is this, to the digits that it has. A sum of whole numbers must be exact."""
        if self is Form.SUM and isinstance(total, int):
            return value == total
        if not -(10**300) < value < 10**300:
            return False
        rounding = 0 if value.denominator == 1 else _last_place(value) / 2
        return math.isclose(
            value, self.of(total, rows), rel_tol=_TOLERANCE, abs_tol=rounding * (1 + _TOLERANCE)
        )

    def slope(self, rows: int, both: Exact) -> Fraction:
        """What a difference of 1 between two totals is worth in the metric. `both` is its values' sum."""
        if self is Form.ROOT_MEAN:
            # a - b = (a² - b²) / (a + b)
            return 1 / Fraction(rows * both) if both else Fraction(0)
        return Fraction(1) if self is Form.SUM else Fraction(1 if self is Form.MEAN else 100, rows)


def form_of(scores: Iterable[tuple[Exact, float]], rows: int) -> Form | None:
    """The first form that gives each of these values from its total."""
    pairs = list(scores)
    for form in Form:
        if all(form.gives(value, total, rows) for value, total in pairs):
            return form
    return None


def declared_form(facts: MetricFacts) -> Form:
    """Of a metric that Keepgate works out."""
    return Form.SUM if facts.whole else Form.ROOT_MEAN if facts.is_root else Form.MEAN


def on_part(value: Exact, whole: Total, part: Total, known: Form | None) -> float | None:
    """A metric on some rows, from its value on all: in the `known` form if that fits, else in the nearest.

    None if no form fits, or if the nearest disagree, as a sum and a percentage of 100 rows do.
    """
    misses = {form: abs(form.of(*whole) - value) for form in Form if form.gives(value, *whole)}
    if not misses:
        return None
    if known in misses:
        misses = {known: 0}
    nearest = min(misses.values()) + _TOLERANCE * abs(float(value))
    forms = [form for form, miss in misses.items() if miss <= nearest and (part[1] or form is Form.SUM)]
    values = [form.of(*part) for form in forms]
    if values and all(math.isclose(values[0], each, rel_tol=_TOLERANCE) for each in values):
        return values[0]
    return None


def _last_place(value: Exact) -> float:
    return float(10.0 ** int((Decimal(value.numerator) / value.denominator).as_tuple().exponent))
