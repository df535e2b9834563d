"""Whether some scores are ones that a working trainer could give."""

import itertools
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from keepgate.numbers import Exact, shown
from keepgate.rules.reasons import Cause, because
from keepgate.rules.results import Metric, finite_values
from keepgate.sheet.facts import Range, TrainerFacts
from keepgate.sheet.reads import ROWS

_ANY = (-math.inf, math.inf)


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
    all_rows = values.get(ROWS) if rows is None else rows
    ranges, causes = _ranges_at(facts.ranges, all_rows, step), {}
    for name, value in values.items():
        least, most = ranges.get(name) or _range_on_subset(facts, name, values, step, all_rows)
        if value < least:
            causes[name] = because("below_range", metric=name, value=shown(value), bound=shown(least))
        elif value > most:
            causes[name] = because("above_range", metric=name, value=shown(value), bound=shown(most))
    if causes:
        return causes[min(causes)]
    for chain in facts.orderings:
        for lower, higher in itertools.pairwise(filter(values.__contains__, chain)):
            if values[lower] > values[higher]:
                return because("out_of_order", metric=lower, other=higher)
    return None


@lru_cache(maxsize=1024)
def _ranges_at(ranges: frozenset[Range], rows: Exact | None, step: int) -> dict[str, tuple[Any, Any]]:
    """Each metric's least and greatest value. The size of the vocabulary is not known here."""
    sizes: dict[Any, Any] = {"rows": rows, "steps": step, "vocabulary": None}
    limits = ((name, sizes.get(least, least), sizes.get(most, most)) for name, least, most in ranges)
    return {
        name: (-math.inf if least is None else least, math.inf if most is None else most)
        for name, least, most in limits
    }


def _range_on_subset(
    facts: TrainerFacts, name: str, values: Mapping[str, Exact], step: int, all_rows: Exact | None
) -> tuple[Any, Any]:
    """A subset has at most all the rows, and a count on it is at most the count on those."""
    base, bracket, subset = name.partition("[")
    if subset and base == ROWS:
        return 0, math.inf if all_rows is None else all_rows
    rows = values.get(ROWS + bracket + subset)
    least, _ = _ranges_at(facts.ranges, rows, step).get(base, _ANY)
    _, most = _ranges_at(facts.ranges, all_rows if rows is None else rows, step).get(base, _ANY)
    if base in values and (base, 0, ROWS) in facts.ranges:
        most = min(most, math.ceil(values[base]))
    return least, most
