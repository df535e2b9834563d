"""Findings about a sheet's seeds, steps and arms, whatever its rules say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from keepgate.fitness.findings import Finding
from keepgate.sheet.model import Sheet
from keepgate.wording import listed

_MOST_EARLIER = 20


@dataclass(frozen=True)
class EarlierRun:
    configuration: str
    sheet: str
    arm: str
    verdict: str | None
    rehearsal: bool


def design_findings(sheet: Sheet, earlier: Iterable[EarlierRun]) -> Iterator[Finding]:
    if sheet.bars and sheet.seed_count == 1:
        yield Finding(
            kind="one_seed", message="with one seed this sheet cannot KEEP", advice="use two or more"
        )
    if sheet.stops and not sheet.checkpoints:
        message = "the stop rules will never apply, as the sheet lists no checkpoint"
        yield Finding(kind="cannot_decide", message=message, advice="add `checkpoints`", section="stops")
    by_configuration = defaultdict(list)
    for arm in sheet.arms:
        by_configuration[sheet.configuration(arm)].append(arm)
    for arms in by_configuration.values():
        if len(arms) > 1:
            message = f"arms {listed(arms, 6)} have the same settings"
            yield Finding(
                kind="same_arms", message=message, advice="they will train the same models", arms=tuple(arms)
            )
    repeats = [run for run in earlier if run.sheet != sheet.name and run.configuration in by_configuration]
    for run in repeats[:_MOST_EARLIER]:
        arms = by_configuration[run.configuration]
        ran = "rehearsed" if run.rehearsal else "ran"
        result = f"with the verdict {run.verdict}" if run.verdict else "and it has no verdict"
        message = f"sheet {run.sheet} already {ran} the settings of {listed(arms, 6)} as {run.arm}, {result}"
        yield Finding(kind="ran_before", message=message, advice="say what is new", arms=tuple(arms))
    if more := len(repeats[_MOST_EARLIER:]):
        message = f"{more:,} more earlier arms had these settings"
        yield Finding(kind="ran_before", message=message, advice="say what is new")
