"""Whether some scores are ones that a working trainer could give."""

import itertools
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction

from keepgate.numbers import Exact, shown
from keepgate.rules.reasons import Cause, because
from keepgate.rules.results import Metric, exact
from keepgate.sheet.facts import TrainerFacts
from keepgate.sheet.reads import ROWS


def not_finite(metrics: Mapping[str, Metric]) -> Cause | None:
    """The first metric, by name, that is NaN or infinite."""
    names = (name for name, value in metrics.items() if type(value) is not int and exact(value) is None)
    name = min(names, default=None)
    return None if name is None else because("value_not_finite", value=name)


def out_of_range(
    facts: TrainerFacts, metrics: Mapping[str, Metric], rows: int | None, step: int
) -> Cause | None:
    """The first of these finite metrics that its range or an ordering rules out.

    If the dataset does not say how many `rows` were scored, the run's own count is taken.
    """
    values = {name: value for name in sorted(metrics) if (value := exact(metrics[name])) is not None}
    sizes: dict[str, Exact | None] = {"rows": values.get(ROWS) if rows is None else rows, "steps": step}
    for name, value in values.items():
        base, bracket, subset = name.partition("[")
        if (metric := facts.metrics.get(base)) is None:
            continue
        own = sizes | {"rows": values.get(ROWS + bracket + subset)} if subset else sizes
        for code, limit, sign in (("below_range", metric.min, -1), ("above_range", metric.max, 1)):
            bound = _exact(limit) if isinstance(limit, Decimal) else own.get(limit or "")
            if bound is not None and sign * (value - bound) > 0:
                return because(code, metric=name, value=shown(value), bound=shown(bound))
    for chain in facts.orderings:
        for lower, higher in itertools.pairwise(name for name in chain if name in values):
            if values[lower] > values[higher]:
                return because("out_of_order", metric=lower, other=higher)
    return None


def _exact(number: Decimal) -> Exact:
    top, bottom = number.as_integer_ratio()
    return top if bottom == 1 else Fraction(top, bottom)
