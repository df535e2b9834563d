"""Before a slice is spent: whether a KEEP would be confirmed, and how small an effect could be seen."""

import math
from collections.abc import Iterator
from statistics import NormalDist

from keepgate.fitness.outlook_words import outlook_lines
from keepgate.rules.standing import Background, Caveat, caveats_of
from keepgate.sheet.beats import level_of, tests_in
from keepgate.sheet.facts import Frozen
from keepgate.sheet.model import Sheet
from keepgate.sheet.reads import ROWS
from keepgate.sheet.syntax import Node
from keepgate.stats.student import critical_value

# An effect counts as detected if it passes four times in five.
_POWER = 0.8
# The share of rows on which two models that are worth comparing disagree, as a guess made before any has run.
_DISAGREEING = 0.2
_MOST_TESTS = 16


class Detectable(Frozen):
    test: str
    metric: str
    seed_deviations: float
    """The effect, in standard deviations of one arm's score between seeds."""
    effect: int | float | None
    """The effect in the metric if the seeds differ only by chance on each row; given for hits and shares."""


class Outlook(Frozen):
    can_be_confirmed: bool
    caveats: list[Caveat]
    """Those that a KEEP would have, on some arm, each with what would remove it."""
    detectable: list[Detectable]
    slices_left: int | None
    """Sealed, and reserved by no other sheet; None where the dataset is not at hand."""

    @property
    def lines(self) -> list[str]:
        return outlook_lines(self.model_dump())


def outlook(
    sheet: Sheet,
    background: Background | None = None,
    size: tuple[int, int] | None = None,
    slices_left: int | None = None,
) -> Outlook | None:
    """None if the sheet cannot KEEP. `size` is the rows and units that its tests will rest on."""
    if not sheet.bars or sheet.seed_count < 2:
        return None
    by_arm = [caveats_of(sheet, arm, background or Background()) for arm in sheet.judged_arms]
    return Outlook(
        can_be_confirmed=not all(by_arm) and slices_left != 0,
        caveats=list({caveat.code: caveat for caveats in by_arm for caveat in caveats}.values()),
        detectable=list(_detectable(sheet, size)),
        slices_left=slices_left,
    )


def _detectable(sheet: Sheet, size: tuple[int, int] | None) -> Iterator[Detectable]:
    tests: dict[str, tuple[Node, str]] = {
        test.text: (test, arm)
        for arm in sheet.judged_arms
        for test in tests_in(sheet, arm, "fresh", "bars").nodes
    }
    seeds, level = sheet.seed_count, level_of(sheet)
    by_seed, luck = float(critical_value(seeds - 1, level)), NormalDist().inv_cdf(_POWER)
    for test, arm in list(tests.values())[:_MOST_TESTS]:
        read = sheet.names.tested(test)
        sides = 1 if read.owner in sheet.baselines else 2
        # The noncentral t, by the usual approximation.
        deviations = (by_seed + luck * math.sqrt(1 + by_seed**2 / (2 * (seeds - 1)))) * math.sqrt(
            sides / seeds
        )
        facts, effect = sheet.facts(arm).metrics[read.metric], None
        if size and size[1] > 1 and facts.by_row and not read.subset and facts.max in (ROWS, 1):
            by_unit = float(critical_value(size[1] - 1, level))
            width = max(by_unit + luck, (math.hypot(by_seed, by_unit) + luck) / math.sqrt(seeds))
            share = width * math.sqrt(_DISAGREEING / size[0])
            effect = round(_roughly(share * size[0])) if facts.max == ROWS else _roughly(share)
        yield Detectable(
            test=test.text, metric=read.metric, seed_deviations=_roughly(deviations), effect=effect
        )


def _roughly(number: float) -> float:
    return float(f"{number:.2g}")
