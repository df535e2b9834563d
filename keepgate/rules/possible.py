"""Whether some scores are ones that a working trainer could give."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from keepgate.numbers import Exact, shown
from keepgate.rules.reasons import Cause, because
from keepgate.rules.results import Metric, finite_values
from keepgate.sheet.facts import TrainerFacts
from keepgate.sheet.reads import ROWS


def why_impossible(
    facts: TrainerFacts | None, metrics: Mapping[str, Metric], rows: int | None, step: int
) -> Cause | None:
    """The first metric, by name, that is not finite, or else that its range or an ordering rules out.

    With no `facts`, any finite value will do. With no `rows`, the run's own count of them is taken.
    """
    values = finite_values(metrics)
    if len(values) < len(metrics):
        return because("value_not_finite", value=min(metrics.keys() - values.keys()))
    if facts is None:
        return None
    if causes := dict(_out_of_range(facts, values, rows, step)):
        return causes[min(causes)]
    for chain in facts.orderings:
        for lower, higher in itertools.pairwise(filter(values.__contains__, chain)):
            if values[lower] > values[higher]:
                return because("out_of_order", metric=lower, other=higher)
    return None


def _out_of_range(
    facts: TrainerFacts, values: Mapping[str, Exact], rows: int | None, step: int
) -> Iterator[tuple[str, Cause]]:
    ranges = facts.ranges
    # A limit is a number, or the name of one of these. The size of the vocabulary is not known here.
    sizes: dict[Any, Any] = {
        "rows": values.get(ROWS) if rows is None else rows,
        "steps": step,
        "vocabulary": None,
    }
    for name, value in values.items():
        own = sizes
        if (limits := ranges.get(name)) is None:
            base, bracket, subset = name.partition("[")
            if (limits := ranges.get(base)) is None:
                continue
            own = sizes | {"rows": values.get(ROWS + bracket + subset)} if subset else sizes
        least, most = limits
        if (least := own.get(least, least)) is not None and value < least:
            yield name, because("below_range", metric=name, value=shown(value), bound=shown(least))
        elif (most := own.get(most, most)) is not None and value > most:
            yield name, because("above_range", metric=name, value=shown(value), bound=shown(most))
