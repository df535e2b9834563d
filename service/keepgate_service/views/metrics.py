"""Which of a sheet's metrics matter most."""

from collections.abc import Collection

from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import SECTIONS, RuleGroup


def metrics_read(sheet: Sheet, arm: str) -> list[str]:
    """The metrics that the arm's rules read: those of its bars first, and among them the main one."""
    facts = sheet.facts(arm)
    groups: tuple[RuleGroup, ...] = ("bars", *SECTIONS, "outcomes")
    sections = [{read.metric for read in sheet.reads(arm, group)} for group in groups]
    # The number of rows is read only to turn a count into a share.
    known = [name for name in (facts.main, *facts.metrics) if facts.metrics[name].min != "rows"]
    read = [name for section in sections for name in known if name in section]
    return list(dict.fromkeys([facts.main, *read] if sheet.arm(arm).control or not read else read))


def metrics_in_order(sheet: Sheet, arms: Collection[str]) -> list[str]:
    """All that these arms report: what rules read, the main one and its kin, other scores, the rest."""
    read = [name for arm in arms for name in metrics_read(sheet, arm)]
    declared = {name: metric for arm in arms for name, metric in sheet.facts(arm).metrics.items()}
    akin = [
        name
        for arm in arms
        for chain in sheet.facts(arm).orderings
        if sheet.facts(arm).main in chain
        for name in chain
    ]
    rest = sorted(declared, key=lambda name: (declared[name].role != "score", declared[name].better is None))
    return list(dict.fromkeys([*read, *(sheet.facts(arm).main for arm in arms), *akin, *rest]))
