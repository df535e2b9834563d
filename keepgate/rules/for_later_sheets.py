"""What a later sheet may wait for, or rest on, in an earlier one's verdict."""

from keepgate.rules.verdict import Decision
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import ON_SLICE, RuleGroup, Verdict


def label_of(sheet: Sheet, decision: Decision) -> str | None:
    """The sheet's outcome. A verdict of format 1 has only its arms', even for those that should have none."""
    if decision.deciding_arm:
        return decision.outcome
    labels = {arm.outcome for arm in decision.arms.values() if arm.verdict not in ("blocked", "inconclusive")}
    return next((outcome.label for outcome in sheet.outcomes if outcome.label in labels), None)


def untrusted_arms(sheet: Sheet, decision: Decision) -> set[str]:
    """Those that were blocked, the controls that those read, and controls with a fault of their own."""
    blocked = {name for name, arm in decision.arms.items() if arm.verdict == "blocked"}
    groups: tuple[RuleGroup, ...] = ("checks", "power", "bars", "outcomes", *ON_SLICE)
    read = set[str]().union(*(sheet.arms_read(arm, *groups) for arm in blocked))
    return blocked.union(decision.faulty_controls, read.difference(decision.arms))


def possible_verdicts(sheet: Sheet, label: str | None) -> set[Verdict]:
    """Every verdict that the sheet's keys leave open, given its label if that is known."""
    outcomes = [outcome for outcome in sheet.outcomes if label in (None, outcome.label)]
    verdicts: set[Verdict] = {"blocked", "diagnostic_stop"}
    if not sheet.bars:
        verdicts.update(outcome.verdict or "measured" for outcome in outcomes)
        if not label and sheet.outcomes[-1].when:
            verdicts.add("measured")
        return verdicts | {"inconclusive"} if sheet.power else verdicts
    verdicts.update(("negative", "inconclusive"), (one.verdict for one in sheet.outcomes if one.verdict))
    return verdicts | {"KEEP"} if sheet.seed_count > 1 else verdicts
