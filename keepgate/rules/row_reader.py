"""What rules need of two sides' rows: who alone was right, and how their difference varies by unit.

The service works these few numbers out from the files and puts them on record for `verify`.
"""

import base64
import math
import operator
from collections.abc import Callable, Collection, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from itertools import compress

from keepgate.numbers import Exact
from keepgate.rows.forms import Form, form_of
from keepgate.rows.split import Column, Columns, SplitRows, as_marks, unpack_hits
from keepgate.rules.results import INLINE, Metric, Pairing, Scores, exact, metric_value
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import RULE_GROUPS
from keepgate.sheet.reads import ROWS, stored_name
from keepgate.stats.units import unit_spread
from keepgate.structs import Struct

# A 21-million-row run takes over 100 MB, and only its totals by unit are needed again.
_FILES_IN_MEMORY = 2
_TOTALS_IN_MEMORY = 32


class Side(Struct):
    """One metric of one run or baseline."""

    scores: Scores
    metric: str


class RowReader:
    """The results by row on one panel or slice. Nothing is read until it is needed."""

    def __init__(self, split: Callable[[], SplitRows], read: Callable[[str], Columns], hits_of: str) -> None:
        """`read` gives the columns that `Scores.by_row` names. Plain `hits` are the column `hits_of`."""
        self._split, self.hits_of = split, hits_of
        self._read = lru_cache(_FILES_IN_MEMORY)(read)
        self._unit_totals = lru_cache(_TOTALS_IN_MEMORY)(self._unit_totals_of)
        self._sizes = lru_cache(lambda subset: self.split.unit_sizes(subset))
        self._bits = lru_cache(_TOTALS_IN_MEMORY)(self._bits_of)

    @cached_property
    def split(self) -> SplitRows:
        return self._split()

    def wins(self, ours: Side, theirs: Side, subset: str) -> Pairing:
        first, second = (self._bits(side.scores.by_row, side.metric) for side in (ours, theirs))
        if first is None or second is None or (subset and subset not in self.split.subsets):
            return "no_rows"
        chosen = _as_bits(self.split.subsets[subset]) if subset else -1
        assert chosen is not None
        return (first & ~second & chosen).bit_count(), (second & ~first & chosen).bit_count()

    def spread(self, ours: Sequence[Scores], theirs: Sequence[Scores], metric: str, subset: str) -> Pairing:
        """Of the difference between two sides, each with its scores on the same seeds."""
        name = stored_name(metric, subset)
        both = [*ours, *theirs]
        columns = [self._column_name(scores, metric) for scores in both]
        found = [self._unit_totals(one.by_row, name, subset) for one, name in zip(both, columns, strict=True)]
        totals = [one for one in found if one is not None]
        if len(totals) < len(both):
            return "no_rows"
        sizes, values = self._sizes(subset), [exact(scores.metrics[name]) or 0 for scores in both]
        if len(sizes) - sizes.count(0) < 2:
            return "one_unit"
        if not (form := form_of(zip(values, map(sum, totals), strict=True), sum(sizes))):
            return "rows_disagree" if set(columns) == {metric} else "no_rows"
        seeds = len(ours)
        slope = form.slope(
            sum(sizes), *(Fraction(sum(part), seeds) for part in (values[:seeds], values[seeds:]))
        )
        # A baseline has the same rows on every seed, and whole numbers can be multiplied exactly.
        is_repeated = isinstance(totals[-1][0], int) and all(one is totals[-1] for one in totals[seeds:])
        their_sums = [seeds * total for total in totals[-1]] if is_repeated else _summed(totals[seeds:])
        leads = map(operator.sub, _summed(totals[:seeds]), their_sums)
        whole, step = _whole(list(compress(leads, sizes)))
        spread = unit_spread(whole, list(filter(None, sizes)), slope * step, seeds)
        assert spread
        return spread.units, str(spread.variance)

    def on_subsets(self, scores: Scores, wanted: Collection[tuple[str, str]]) -> dict[str, Metric]:
        """Those of these metrics on these subsets that the rows give, each named `METRIC[SUBSET]`."""
        found: dict[str, Metric] = {}
        for metric, subset in sorted(wanted):
            if subset not in self.split.subsets:
                continue
            rows = found[stored_name(ROWS, subset)] = self.split.size(subset)
            column = self._columns(scores.by_row).get(self._column_name(scores, metric))
            value = exact(scores.metrics[metric]) if metric in scores.metrics else None
            if column is not None and value is not None:
                form = form_of([(value, self.split.total(column))], self.split.rows)
                if form and (rows or form is Form.SUM):
                    found[stored_name(metric, subset)] = metric_value(
                        form.of(self.split.total(column, subset), rows)
                    )
        return found

    def _column_name(self, scores: Scores, metric: str) -> str:
        """A command's plain `hits` may be those of a metric with a name of its own."""
        is_own = self.hits_of in scores.metrics or metric in self._columns(scores.by_row)
        return metric if is_own else self.hits_of

    def _columns(self, by_row: str | None) -> Columns:
        if by_row is None:
            return {}
        if by_row.startswith(INLINE):
            hits = unpack_hits(base64.b64decode(by_row.removeprefix(INLINE)), self.split.rows)
            return {} if hits is None else {self.hits_of: hits}
        return self.split.baselines[by_row] if by_row in self.split.baselines else self._read(by_row)

    def _unit_totals_of(self, by_row: str | None, name: str, subset: str) -> list[float] | None:
        column = self._columns(by_row).get(name)
        if column is None or (subset and subset not in self.split.subsets):
            return None
        return self.split.unit_totals(column, subset)

    def _bits_of(self, by_row: str | None, metric: str) -> int | None:
        column = self._columns(by_row).get(metric or self.hits_of)
        return None if column is None else _as_bits(column)


def subsets_read(sheet: Sheet) -> set[tuple[str, str]]:
    """Each metric that some rule reads on a subset, with that subset."""
    reads = (read for arm in sheet.sample_arms for read in sheet.reads(arm, *RULE_GROUPS))
    return {(read.metric, read.subset) for read in reads if read.op == "name" and read.subset}


def _as_bits(column: Column) -> int | None:
    """A byte for each row, as one number; None unless every row is 0 or 1."""
    marks = as_marks(column)
    return None if marks is None else int.from_bytes(marks)


def _summed(totals: Sequence[list[float]]) -> list[float]:
    return reduce(lambda sums, more: list(map(operator.add, sums, more)), totals)


def _whole(values: list[float]) -> tuple[list[int], Exact]:
    """The values as whole multiples of a step, which for floats keeps 53 bits of the largest."""
    if isinstance(values[0], int):
        return list(map(int, values)), 1
    exponent = math.frexp(max(map(abs, values)))[1] - 53
    return [round(math.ldexp(value, -exponent)) for value in values], Fraction(2) ** exponent
