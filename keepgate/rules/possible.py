"""Whether some scores are ones that a working trainer could give."""

import itertools
from collections.abc import Mapping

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


def finite_values(metrics: Mapping[str, Metric]) -> dict[str, Exact]:
    return {
        name: value
        for name, metric in metrics.items()
        if (value := metric if type(metric) is int else exact(metric)) is not None
    }


def out_of_range(
    facts: TrainerFacts, metrics: Mapping[str, Metric], rows: int | None, step: int
) -> Cause | None:
    """The first of these finite metrics that its range or an ordering rules out.

    If the dataset does not say how many `rows` were scored, the run's own count is taken.
    """
    values, ranges = finite_values(metrics), facts.ranges
    sizes: dict[str, Exact | None] = {"rows": values.get(ROWS) if rows is None else rows, "steps": step}
    for name in sorted(values):
        value, own = values[name], sizes
        if (limits := ranges.get(name)) is None:
            base, bracket, subset = name.partition("[")
            if (limits := ranges.get(base)) is None:
                continue
            own = sizes | {"rows": values.get(ROWS + bracket + subset)} if subset else sizes
        least, most = limits
        least = own.get(least) if isinstance(least, str) else least
        if least is not None and value < least:
            return because("below_range", metric=name, value=shown(value), bound=shown(least))
        most = own.get(most) if isinstance(most, str) else most
        if most is not None and value > most:
            return because("above_range", metric=name, value=shown(value), bound=shown(most))
    for chain in facts.orderings:
        for lower, higher in itertools.pairwise(name for name in chain if name in values):
            if values[lower] > values[higher]:
                return because("out_of_order", metric=lower, other=higher)
    return None
