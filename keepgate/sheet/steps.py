"""Whether the runs will have the steps that a sheet lists and that its rules read."""

from collections.abc import Iterator

from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import RULE_GROUPS, Arm, RuleGroup
from keepgate.sheet.reads import START, Read
from keepgate.sheet.source import Source
from keepgate.wording import listed

_ADD_BATCHES = "add `batches: N`, the last step, to `config`"


def check_steps(source: Source, sheet: Sheet) -> None:
    """The sheet's last steps must all be known."""
    arms = [sheet.arm(name) for name in sheet.arms]
    last_step = max(arm.last_step for arm in arms)
    if sheet.checkpoints and not all(arm.counts_steps for arm in arms):
        source.complain(source.at("checkpoints"), "an arm with no last step has no checkpoints", _ADD_BATCHES)
    elif late := [f"{step:,}" for step in sheet.checkpoints if step > last_step]:
        message = f"no arm reaches step {listed(late, 3)}: the last is {last_step:,}"
        source.complain(source.at("checkpoints"), message, "remove it, or raise `batches`")
    for group, arm, read in _reads_of_steps(sheet):
        if complaint := _missing(sheet.arm(arm), read):
            source.complain(source.at(group), *complaint)


def _reads_of_steps(sheet: Sheet) -> Iterator[tuple[RuleGroup, str, Read]]:
    """Each read of a particular step, with the arm that must have it."""
    for group in RULE_GROUPS:
        if not any(_is_of_step(read) for arm in sheet.sample_arms for read in sheet.reads(arm, group)):
            continue
        for arm in sheet.arms if group in ("checks", "stops") else sheet.judged_arms:
            for read in sheet.reads(arm, group):
                whose = arm if read.owner in ("", START) else sheet.other(arm, read.owner)
                if whose in sheet.arms and _is_of_step(read):
                    yield group, whose, read


def _is_of_step(read: Read) -> bool:
    return read.owner == START or read.step is not None


def _missing(arm: Arm, read: Read) -> tuple[str, str] | None:
    if not arm.counts_steps:
        return f"`{read}` reads a step, but the sheet gives no last step", _ADD_BATCHES
    step = read.step or 0
    if step > arm.last_step:
        return f"`{read}` is past the last step, {arm.last_step:,}", "read an earlier one, or raise `batches`"
    if step not in (0, arm.last_step, *arm.checkpoints):
        return f"`{read}` reads a step that is not scored", f"add {step} to `checkpoints`"
    return None
