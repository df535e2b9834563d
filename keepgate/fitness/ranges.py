"""What is certain of each metric before training. A range may be too wide, but never too narrow."""

from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from keepgate.numbers import Exact
from keepgate.rules.results import METRIC_DIGITS, exact
from keepgate.sheet.datasets import DatasetFacts
from keepgate.sheet.facts import MetricFacts, Size, TrainerFacts
from keepgate.sheet.limits import MAX_SEED
from keepgate.sheet.model import Sheet
from keepgate.sheet.reads import ROWS, SEED, START, Read, stored_name
from keepgate.sheet.syntax import PAIRED, Node

ANY_SIZE = 10**METRIC_DIGITS
THE_SEED = Read(SEED, metric=SEED)
_COUNT = "count"
_NOTHING_KNOWN = MetricFacts()


class Range(NamedTuple):
    low: Exact
    high: Exact


def rows_of(subset: str = "") -> Read:
    """The number of rows that are scored, or of those in a subset. It is the same for every run."""
    return Read(_COUNT, metric=ROWS, subset=subset)


def is_count(read: Read) -> bool:
    return read.op == _COUNT


class Ranges:
    """For one arm's rules. With no dataset, they hold on any panel."""

    def __init__(self, sheet: Sheet, arm: str, dataset: DatasetFacts | None) -> None:
        self.sheet, self.arm, self.dataset = sheet, arm, dataset
        # A proof asks about the same few reads in every case that it tries.
        self.normal, self.facts = cache(self._normal), cache(self._facts)
        self.of, self.by_ordering = cache(self._of), cache(self._by_ordering)
        self.answers: dict[tuple[bool, tuple[Node, ...]], bool] = {}
        """What `can_be` has found with nothing assumed: refusals and warnings ask it the same things."""

    def _normal(self, read: Read) -> Read:
        """One spelling for all the reads of one value."""
        owner, step = self.sheet.other(self.arm, read.owner), read.step
        if owner == START:
            owner, step = "", 0
        if owner == self.arm:
            owner = ""
        if step == self.last_step(owner):
            step = None
        if step == 0 and not owner and read.op == "name":
            owner, step = START, None
        read = read._replace(owner=owner, step=step)
        if read.op in PAIRED:
            return read._replace(metric="") if read.metric == self.sheet.names.paired else read
        facts = self.facts(read)
        counts_rows = facts.min == facts.max == ROWS or (read.subset and read.metric == ROWS)
        return rows_of(read.subset) if counts_rows else read

    def trainer(self, owner: str) -> TrainerFacts | None:
        if owner in self.sheet.earlier:
            return self.sheet.earlier[owner].facts
        arm = self.arm if owner in ("", START) else owner
        return self.sheet.facts(arm) if arm in self.sheet.arms else None

    def _facts(self, read: Read) -> MetricFacts:
        if read.owner in self.sheet.baselines:
            return self.sheet.terms.metrics.get(read.metric, _NOTHING_KNOWN)
        trainer = self.trainer(read.owner)
        return trainer.metrics.get(read.metric, _NOTHING_KNOWN) if trainer else _NOTHING_KNOWN

    def last_step(self, owner: str) -> int | None:
        arm = owner or self.arm
        return self.sheet.arm(arm).config.get("batches") if arm in self.sheet.arms else None

    def is_whole(self, read: Read) -> bool:
        return read.op != "name" or self.facts(read).whole

    def is_fixed(self, read: Read) -> bool:
        """Whether it is the same on every seed."""
        return is_count(read) or (read.op == "name" and read.owner in self.sheet.baselines)

    def _of(self, read: Read) -> Range:
        """For a read in its normal spelling."""
        if read == THE_SEED:
            seeds = self.sheet.seeds
            return Range(min(seeds), max(seeds)) if isinstance(seeds, tuple) else Range(0, MAX_SEED)
        if is_count(read):
            return self._rows(read.subset)
        if read.op in PAIRED:
            rows = self._rows(read.subset).high
            metric = read.metric or self.sheet.names.paired
            theirs = self._known(read._replace(metric=metric))
            if theirs is None or self.sheet.terms.metrics.get(metric, _NOTHING_KNOWN).max != ROWS:
                return Range(0, rows)
            return Range(0, rows - theirs if read.op == "wins" else theirs)
        if (known := self._known(read)) is not None:
            return Range(known, known)
        facts = self.facts(read)
        low, high = self._limit(facts.min, read).low, self._limit(facts.max, read).high
        return Range(low, high)

    def _limit(self, limit: Size | Decimal | None, read: Read) -> Range:
        if limit is None:
            return Range(-ANY_SIZE, ANY_SIZE)
        if isinstance(limit, Decimal):
            return Range(Fraction(limit), Fraction(limit))
        if limit == "rows":
            return self._rows(read.subset)
        size = self.dataset.vocabulary if self.dataset else None
        if limit == "steps":
            size = (
                0 if read.owner == START else self.last_step(read.owner) if read.step is None else read.step
            )
        return Range(0, ANY_SIZE if size is None else size)

    def _rows(self, subset: str) -> Range:
        rows = Range(self.dataset.panel_rows, self.dataset.panel_rows) if self.dataset else Range(1, ANY_SIZE)
        if not subset:
            return rows
        sizes = (self._known(Read("name", name, ROWS, subset)) for name in self.sheet.baselines)
        return next((Range(size, size) for size in sizes if size is not None), Range(0, rows.high))

    def _known(self, read: Read) -> Exact | None:
        """A baseline's value on this panel."""
        scores = self.dataset.baselines.get(read.owner) if self.dataset else None
        metrics = scores.metrics if scores else {}
        value = metrics.get(stored_name(read.metric, read.subset))
        return None if value is None else exact(value)

    def _by_ordering(self, read: Read) -> tuple[Read, ...]:
        """Counts of rows, this among them, of which each is at most the next; none if it is no such count."""
        trainer = self.trainer(read.owner)
        orderings = trainer.orderings if trainer else self.sheet.terms.orderings
        names = next((chain for chain in orderings if read.metric in chain), (read.metric,))
        return self._if_counts(read, tuple(read._replace(metric=name) for name in names))

    def by_subset(self, read: Read, subset: str) -> tuple[Read, ...]:
        """The same, for a count on a subset and on all the rows."""
        if read.subset not in ("", subset):
            return ()
        return self._if_counts(read, (read._replace(subset=subset), read._replace(subset="")))

    def _if_counts(self, read: Read, chain: tuple[Read, ...]) -> tuple[Read, ...]:
        are_counts = read.op == "name" and self.facts(chain[0]).min == 0 and self.facts(chain[-1]).max == ROWS
        return chain if are_counts else ()
