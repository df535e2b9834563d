"""Findings about a sheet's seeds, steps and arms, whatever its rules say."""

from collections import defaultdict
from collections.abc import Iterator

from keepgate.fitness.findings import Finding
from keepgate.sheet.model import Sheet
from keepgate.wording import listed


def design_findings(sheet: Sheet) -> Iterator[Finding]:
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
