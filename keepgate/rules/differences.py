"""An arm's difference from a control over all its seeds, and `beats`, which tests it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

from keepgate.numbers import Exact, shown
from keepgate.rules.evaluate import Lookup, Unknown, first_unknown, metric_of
from keepgate.rules.reasons import because
from keepgate.rules.results import Pairings, Scores
from keepgate.sheet.beats import level_of
from keepgate.sheet.model import Sheet
from keepgate.sheet.reads import Read
from keepgate.sheet.syntax import Node
from keepgate.stats.paired import Interval, paired_interval, rounded
from keepgate.stats.units import UnitSpread


@dataclass(frozen=True, slots=True)
class Difference:
    estimate: Fraction
    interval: Interval | None
    """None with one seed."""
    lack: str | None
    """Why the interval counts the seeds alone, and not the documents too."""
    has_rows: bool
    """Whether the arm itself gave results by row."""


def figures(estimate: Fraction, interval: Interval | None) -> dict[str, Any]:
    low, high = (shown(Fraction(end)) for end in (interval.low, interval.high)) if interval else (None, None)
    return {"estimate": shown(Fraction(rounded(estimate))), "low": low, "high": high}


class Differences:
    """On the panel, or on the slice."""

    def __init__(
        self,
        sheet: Sheet,
        seeds: Sequence[int],
        counted: Callable[[str], Sequence[int]] | None,
        lookup: Lookup,
        pairings: Pairings,
    ) -> None:
        self.sheet, self.seeds, self.counted = sheet, seeds, counted
        self.lookup, self.pairings = lookup, pairings
        self._known: dict[tuple[str, Read], Difference | Unknown] = {}

    @cached_property
    def level(self) -> Fraction:
        return level_of(self.sheet)

    def of(self, arm: str, theirs: Read) -> Difference | Unknown:
        """The arm's value of a metric, less that of the arm or baseline whose metric `theirs` reads."""
        theirs = theirs._replace(owner=self.sheet.other(arm, theirs.owner))
        if (arm, theirs) not in self._known:
            self._known[arm, theirs] = self._difference(arm, theirs)
        return self._known[arm, theirs]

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

    def _difference(self, arm: str, theirs: Read) -> Difference | Unknown:
        seeds = self.counted(arm) if self.counted else self.seeds
        # Runs that are all alike vary by nothing. Whether they may KEEP is a later step of the verdict.
        seeds = seeds if len(seeds) > 1 else self.seeds
        reads = [read for read in (theirs._replace(owner=""), theirs) for _ in seeds]
        scores: list[Any] = [
            self.lookup(arm, seed, read.owner, read.step)
            for read, seed in zip(reads, [*seeds] * 2, strict=True)
        ]
        values: list[Any] = list(map(metric_of, scores, reads))
        if unknown := first_unknown(values):
            return unknown
        count = len(seeds)
        ours: list[Scores] = scores[:count]
        has_rows = any(one.by_row for one in ours)
        estimate = Fraction(sum(values[:count]) - sum(values[count:]), count)
        if count < 2:
            return Difference(estimate, None, "no_rows", has_rows)
        pairing = (
            "no_rows"
            if not has_rows
            else self.pairings.get(
                f"{arm} less {theirs} on {count} seeds",
                lambda reader: reader.spread(ours, scores[count:], theirs.metric, theirs.subset),
            )
        )
        if pairing is None:
            return Unknown(because("not_compared", value=str(theirs)))
        spread = None if isinstance(pairing, str) else UnitSpread(pairing[0], Decimal(pairing[1]))
        interval = paired_interval(values[:count], values[count:], spread, self.level)
        return Difference(estimate, interval, pairing if isinstance(pairing, str) else None, has_rows)
