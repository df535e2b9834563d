"""An arm's difference from a control over all its seeds, and `beats`, which tests it."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

from keepgate.numbers import Exact, shown
from keepgate.rules.evaluate import Lookup, Unknown, first_unknown, metric_of
from keepgate.rules.reasons import because
from keepgate.rules.results import Pairings
from keepgate.rules.row_reader import RowReader
from keepgate.sheet.beats import level_of
from keepgate.sheet.model import Sheet
from keepgate.sheet.reads import Read
from keepgate.sheet.syntax import Node
from keepgate.stats.paired import Interval, paired_interval, rounded
from keepgate.stats.units import UnitSpread
from keepgate.structs import Struct


class Difference(Struct):
    estimate: Fraction
    interval: Interval | None
    """None with one seed."""
    lack: str | None
    """Why the interval counts the seeds alone, and not the documents too."""
    has_rows: bool
    """Whether the arm itself gave results by row."""


def figures(estimate: Fraction, interval: Interval | None) -> dict[str, Any]:
    low, high = map(shown, interval.ends()) if interval else (None, None)
    return {"estimate": shown(rounded(estimate)), "low": low, "high": high}


class Differences:
    """On the panel, or on the slice."""

    def __init__(
        self,
        sheet: Sheet,
        counted: Callable[[str, Sequence[Any]], Sequence[Any]] | None,
        lookup: Lookup,
        pairings: Pairings,
    ) -> None:
        self.sheet, self.counted = sheet, counted
        self.lookup, self.pairings = lookup, pairings
        self._known: dict[tuple[str, Read], Difference | Unknown] = {}

    @cached_property
    def level(self) -> Fraction:
        return level_of(self.sheet)

    def of(self, arm: str, theirs: Read) -> Difference | Unknown:
        """The arm's value of a metric, less that of the arm or baseline whose metric `theirs` reads."""
        theirs = theirs.of(self.sheet.other(arm, theirs.owner))
        if (found := self._known.get((arm, theirs))) is None:
            found = self._known[arm, theirs] = self._difference(arm, theirs)
        return found

    def lead(self, test: Node, arm: str) -> Interval | Unknown:
        """How much better the arm is in what a `beats` compares."""
        theirs = self.sheet.names.tested(test)
        found = self.of(arm, theirs)
        if isinstance(found, Unknown):
            return found
        if found.interval is None:
            return Unknown(because("test_needs_seeds", value=test.text))
        # Only a command may have nothing but one number a run. Elsewhere that would ignore the documents.
        by_seed = found.lack == "no_rows" and (self.sheet.kind == "command" or not found.has_rows)
        if found.lack and not by_seed:
            return Unknown(because(found.lack, value=test.text))
        is_higher = self.sheet.facts(arm).metrics[theirs.metric].better == "higher"
        return found.interval if is_higher else found.interval.mirrored()

    def beats(self, test: Node, arm: str, margin: Exact) -> bool | Unknown:
        lead = self.lead(test, arm)
        return lead if isinstance(lead, Unknown) else lead.is_above(margin)

    def _runs(self, arm: str, owner: str, step: int | None) -> Sequence[Any]:
        """The owner's scores on those of the arm's seeds that count."""
        by_seed = self.lookup(arm, owner, step)
        counted = self.counted(arm, by_seed) if self.counted else by_seed
        # Runs that are all alike vary by nothing. Whether they may KEEP is a later step of the verdict.
        return counted if len(counted) > 1 else by_seed

    def _difference(self, arm: str, theirs: Read) -> Difference | Unknown:
        ours, others = self._runs(arm, "", theirs.step), self._runs(arm, theirs.owner, theirs.step)
        values = metric_of(ours, theirs.of("")) + metric_of(others, theirs)
        if unknown := first_unknown(values):
            return unknown
        count = len(ours)
        has_rows = any(one.by_row for one in ours)
        if count < 2:
            return Difference(Fraction(values[0] - values[1]), None, "no_rows", has_rows)
        pairing = (
            "no_rows"
            if not has_rows
            else self.pairings.get(
                f"{arm} less {theirs} on {count} seeds",
                RowReader.spread,
                ours,
                others,
                theirs.metric,
                theirs.subset,
            )
        )
        if pairing is None:
            return Unknown(because("not_compared", value=str(theirs)))
        spread = None if isinstance(pairing, str) else UnitSpread(pairing[0], Decimal(pairing[1]))
        interval = paired_interval(values[:count], values[count:], spread, self.level)
        return Difference(
            interval.estimate, interval, pairing if isinstance(pairing, str) else None, has_rows
        )
