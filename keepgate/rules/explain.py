"""A verdict with its working shown: each rule by arm and seed, with value, threshold and margin."""

from keepgate.numbers import magnitude, shown
from keepgate.rules.evaluate import Unknown
from keepgate.rules.reads import Names
from keepgate.rules.results import Results
from keepgate.rules.syntax import COMPARISONS, MIRRORED, PAIRED, Node
from keepgate.rules.trial import Ruling, Trial
from keepgate.rules.verdict import Decision, decide_trial, panel_steps
from keepgate.sheet.model import Frozen, Section, Sheet


class RuleResult(Frozen):
    """Figures are given where the rule is one comparison. They are for display, and may be rounded."""

    section: Section
    name: str
    rule: str
    arm: str
    seed: int
    holds: bool | None
    why_unknown: str | None = None
    measure: str | None = None
    """The side of the comparison that `value` is of, such as `top1`."""
    value: int | float | None = None
    comparison: str | None = None
    threshold: int | float | None = None
    margin: int | float | None = None
    """How far the value is on the good side of the threshold."""


class Judgement(Decision):
    rules: list[RuleResult]


def judge(sheet: Sheet, results: Results) -> Judgement:
    trial = Trial(sheet, results)
    steps = panel_steps(trial)
    rules = []
    for arm in sheet.arms:
        sections: list[Section] = ["checks"]
        if arm in steps:
            sections += ["power", "bars"] if steps[arm] else ["power", "bars", "fresh"]
        for section in sections:
            rules += [_result(trial, section, arm, ruling) for ruling in trial.rulings(section, arm)]
    return Judgement(**dict(decide_trial(trial)), rules=rules)


def _is_measured(names: Names, node: Node) -> bool:
    reads = names.reads(node)
    return any(read.op in PAIRED or (not read.owner and read.metric not in ("", "rows")) for read in reads)


def _result(trial: Trial, section: Section, arm: str, ruling: Ruling) -> RuleResult:
    names = trial.sheet.names
    figures: dict[str, object] = {}
    if isinstance(ruling.value, Unknown):
        figures["why_unknown"] = ruling.value.why
    rule = names.resolved(ruling.rule)
    if rule.op in COMPARISONS:
        op, (left, right) = rule.op, rule.args
        if not _is_measured(names, left) and _is_measured(names, right):
            op, left, right = MIRRORED[op], right, left
        value, threshold = (trial.evaluator(section).value(side, arm, ruling.seed) for side in (left, right))
        figures |= {"measure": left.text, "comparison": op}
        if not isinstance(value, Unknown):
            figures["value"] = shown(value)
        if not isinstance(threshold, Unknown):
            figures["threshold"] = shown(threshold)
        if not isinstance(value, Unknown) and not isinstance(threshold, Unknown):
            above = value - threshold
            figures["margin"] = shown(
                {">": above, "<": -above, "=": -magnitude(above), "!": magnitude(above)}[op[0]]
            )
    holds = None if isinstance(ruling.value, Unknown) else ruling.value
    place = {"section": section, "name": ruling.name, "arm": arm, "seed": ruling.seed}
    return RuleResult.model_validate({**place, "rule": ruling.rule.text, "holds": holds, **figures})
