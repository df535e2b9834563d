"""What rules need of two sides' rows: who alone was right, and how their difference varies by unit.

The service works these few numbers out from the files and puts them on record for `verify`.
"""

import base64
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from itertools import compress
from typing import Any

from keepgate.numbers import Exact
from keepgate.rows.forms import Form, declared_form, form_of, on_part
from keepgate.rows.hits import Hits, Packing, bits_of, hits_in, squared_leads
from keepgate.rows.split import Columns, SplitRows, unpack_hits
from keepgate.rules.results import INLINE, Metric, Pairing, Scores, exact, metric_value
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import RULE_GROUPS
from keepgate.sheet.reads import ROWS, stored_name
from keepgate.stats.units import Alike, by_size, spread_of
from keepgate.structs import Struct

# A 21-million-row run takes over 100 MB, and only its totals by unit are needed again.
_FILES_IN_MEMORY = 2
_TOTALS_IN_MEMORY = 32
_HITS_IN_MEMORY = 2**29
"""In rows, each of which takes a bit."""

SubsetsRead = Mapping[tuple[str, str], Form | None]
"""By a metric and a subset on which some rule reads it, the metric's form if that is known."""


class Side(Struct):
    """One metric of one run or baseline."""

    scores: Scores
    metric: str


class _Leads(Struct):
    """One side's rows less the other's, summed over the seeds."""

    totals: list[float]
    """Of each run's column: ours, and then theirs."""
    units: list[Alike]
    step: Exact = 1
    """What the units' differences are multiples of."""


class RowReader:
    """The results by row on one panel or slice. Nothing is read until it is needed."""

    def __init__(
        self,
        split: Callable[[], SplitRows],
        read: Callable[[str], Columns],
        hits_of: str,
        packing: Packing = bits_of,
    ) -> None:
        """`read` gives the columns that `Scores.by_row` names. Plain `hits` are the column `hits_of`."""
        self._split, self.hits_of, self._packing = split, hits_of, packing
        self._read = lru_cache(_FILES_IN_MEMORY)(read)
        self._unit_totals = lru_cache(_TOTALS_IN_MEMORY)(self._unit_totals_of)
        self._sizes = lru_cache(lambda subset: self.split.unit_sizes(subset))
        self._subset = lru_cache(lambda subset: hits_in(self.split.subsets[subset], packing))

    @cached_property
    def split(self) -> SplitRows:
        return self._split()

    def wins(self, ours: Side, theirs: Side, subset: str) -> Pairing:
        first = self._hits(ours.scores.by_row, ours.metric or self.hits_of, subset)
        second = self._hits(theirs.scores.by_row, theirs.metric or self.hits_of, subset)
        if first is None or second is None:
            return "no_rows"
        both = (first.bits & second.bits).bit_count()
        return first.count - both, second.count - both

    def spread(self, ours: Sequence[Scores], theirs: Sequence[Scores], metric: str, subset: str) -> Pairing:
        """Of the difference between two sides, each with its scores on the same seeds."""
        both, seeds = [*ours, *theirs], len(ours)
        columns = [(scores.by_row, self._column_name(scores, metric)) for scores in both]
        leads = self._leads_by_row(columns, seeds, subset) or self._leads_by_unit(columns, seeds, subset)
        if leads is None:
            return "no_rows"
        if sum([alike.count for alike in leads.units]) < 2:
            return "one_unit"
        name, rows = stored_name(metric, subset), sum([alike.count * alike.size for alike in leads.units])
        values = [exact(scores.metrics[name]) or 0 for scores in both]
        if not (form := form_of(zip(values, leads.totals, strict=True), rows)):
            return "rows_disagree" if all(column == metric for _, column in columns) else "no_rows"
        slope = form.slope(rows, Fraction(sum(values), seeds))
        spread = spread_of(leads.units, slope * leads.step, seeds)
        return spread.units, str(spread.variance)

    def _leads_by_row(self, columns: list[tuple[str | None, str]], seeds: int, subset: str) -> _Leads | None:
        """None unless each row is a unit, and a hit or a miss."""
        if self.split.units is not None:
            return None
        hits = []
        for by_row, name in columns:
            if not ((found := self._hits(by_row, name, subset)) and found.is_whole):
                return None
            hits.append(found)
        counts: list[Any] = [one.count for one in hits]
        lead, squares = sum(counts[:seeds]) - sum(counts[seeds:]), squared_leads(hits[:seeds], hits[seeds:])
        return _Leads(counts, [Alike(1, self.split.size(subset), lead, squares)])

    def _leads_by_unit(self, columns: list[tuple[str | None, str]], seeds: int, subset: str) -> _Leads | None:
        totals = [one for key in columns if (one := self._unit_totals(*key, subset)) is not None]
        if len(totals) < len(columns):
            return None
        sizes = self._sizes(subset)
        leads = map(operator.sub, _summed(totals[:seeds]), _summed(totals[seeds:]))
        whole, step = _whole(list(compress(leads, sizes)))
        return _Leads(list(map(sum, totals)), by_size(whole, list(filter(None, sizes))), step)

    def on_subsets(self, scores: Scores, wanted: SubsetsRead) -> dict[str, Metric]:
        """Those of `subsets_read` that the rows give, each named `METRIC[SUBSET]`."""
        found: dict[str, Metric] = {}
        for (metric, subset), form in wanted.items():
            if subset not in self.split.subsets:
                continue
            rows = found[stored_name(ROWS, subset)] = self.split.size(subset)
            column = self._columns(scores.by_row).get(self._column_name(scores, metric))
            value = exact(scores.metrics[metric]) if metric in scores.metrics else None
            if column is not None and value is not None:
                whole, part = (self.split.total(column), self.split.rows), self.split.total(column, subset)
                if (on_subset := on_part(value, whole, (part, rows), form)) is not None:
                    found[stored_name(metric, subset)] = metric_value(on_subset)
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

    def _hits(self, by_row: str | None, name: str, subset: str) -> Hits | None:
        hits = self._hits_on_all_rows(by_row, name)
        if not (hits and subset):
            return hits
        chosen = self._subset(subset) if subset in self.split.subsets else None
        return chosen and hits.among(chosen)

    @cached_property
    def _hits_on_all_rows(self) -> Callable[[str | None, str], Hits | None]:
        def read(by_row: str | None, name: str) -> Hits | None:
            column = self._columns(by_row).get(name)
            return None if column is None else hits_in(column, self._packing)

        return lru_cache(_HITS_IN_MEMORY // max(self.split.rows, 2**13))(read)


def subsets_read(sheet: Sheet) -> SubsetsRead:
    reads = (read for arm in sheet.sample_arms for read in sheet.reads(arm, *RULE_GROUPS))
    wanted = {(read.metric, read.subset) for read in reads if read.op == "name" and read.subset}
    return {(metric, subset): _known_form(sheet, metric) for metric, subset in sorted(wanted)}


def _known_form(sheet: Sheet, metric: str) -> Form | None:
    for trainer in sheet.trainers.values():
        if facts := trainer.metrics.get(metric):
            if facts.max == ROWS:
                return Form.SUM
            return None if trainer.self_reports(metric) else declared_form(facts)
    return None


def _summed(totals: Sequence[list[float]]) -> list[float]:
    # A baseline has the same rows on every seed, and whole numbers can be multiplied exactly.
    if isinstance(totals[0][0], int) and all(one is totals[0] for one in totals):
        return [len(totals) * total for total in totals[0]]
    return reduce(lambda sums, more: list(map(operator.add, sums, more)), totals)


def _whole(values: list[float]) -> tuple[list[int], Exact]:
    """The values as whole multiples of a step, which for floats keeps 53 bits of the largest."""
    if not values or isinstance(values[0], int):
        return list(map(int, values)), 1
    exponent = math.frexp(max(map(abs, values)))[1] - 53
    return [round(math.ldexp(value, -exponent)) for value in values], Fraction(2) ** exponent
