"""A verdict with its working shown: each rule by arm and seed, with value, threshold and margin."""

from fractions import Fraction
from typing import Any

from msgspec.structs import asdict

from keepgate.numbers import magnitude, shown
from keepgate.rules.arm_verdict import panel_steps
from keepgate.rules.evaluate import Evaluator, Unknown
from keepgate.rules.results import Results
from keepgate.rules.standing import Background
from keepgate.rules.trial import Ruling, Trial
from keepgate.rules.verdict import Decision, decide_trial, with_standing
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import ON_SLICE, RuleGroup
from keepgate.sheet.reads import ROWS, Names
from keepgate.sheet.syntax import BEATS, COMPARISONS, MIRRORED, PAIRED, Node
from keepgate.structs import Struct

# A `let` can give a short rule very many comparisons.
_MOST_COMPARISONS = 64


class Comparison(Struct):
    """The figures are for display, and may be rounded."""

    rule: str
    holds: bool | None
    measure: str | None = None
    """The side of the comparison that `value` is of."""
    value: int | float | None = None
    comparison: str | None = None
    threshold: int | float | None = None
    margin: int | float | None = None
    """How far the value is on the side of the threshold where the comparison holds."""


class RuleResult(Comparison, kw_only=True):
    """It has figures of its own where the rule is one comparison."""

    section: RuleGroup
    name: str
    arm: str
    seed: int
    why_unknown: str | None = None
    comparisons: list[Comparison] = []
    """Each comparison in a rule that is more than one."""


class Judgement(Decision, kw_only=True):
    rules: list[RuleResult]


def judge(sheet: Sheet, results: Results) -> Judgement:
    trial = Trial(sheet, results)
    steps = panel_steps(trial)
    rules = []
    for arm in sheet.arms:
        sections: list[RuleGroup] = ["checks"]
        if arm in steps:
            sections += ["power", "bars"] if steps[arm] else ["power", "bars", *ON_SLICE]
            sections += [] if sheet.bars else ["outcomes"]
        for section in sections:
            rules += [_result(trial, section, arm, ruling) for ruling in trial.rulings(section, arm)]
    return with_standing(sheet, Judgement(**asdict(decide_trial(trial)), rules=rules), Background())


def _result(trial: Trial, section: RuleGroup, arm: str, ruling: Ruling) -> RuleResult:
    evaluator, rule = trial.evaluator(section), trial.sheet.names.resolved(ruling.rule)
    parts = [
        _test_figures(trial, section, part, arm, ruling.seed)
        if part.op == BEATS
        else _figures(evaluator, part, arm, ruling.seed)
        for part in _comparisons(evaluator.names, rule)
    ]
    found: dict[str, Any] = (
        parts[0]
        if rule.op in (*COMPARISONS, BEATS)
        else {"comparisons": [Comparison(**part) for part in parts]}
    )
    if isinstance(ruling.value, Unknown):
        found["why_unknown"] = ruling.value.why
    holds = None if isinstance(ruling.value, Unknown) else ruling.value
    place = {"section": section, "name": ruling.name, "arm": arm, "seed": ruling.seed}
    return RuleResult(**{**found, **place, "rule": ruling.rule.text, "holds": holds})


def _comparisons(names: Names, rule: Node) -> list[Node]:
    """In the order written, through `let`."""
    pending, seen, found = [rule], set(), list[Node]()
    while pending and len(found) < _MOST_COMPARISONS:
        node = names.resolved(pending.pop())
        if node.text not in seen:
            seen.add(node.text)
            if node.op in (*COMPARISONS, BEATS):
                found.append(node)
            else:
                pending += reversed(node.args)
    return found


def _is_measured(names: Names, node: Node) -> bool:
    reads = names.reads(node)
    return any(
        read.op in PAIRED or (read.op == "name" and not read.owner and read.metric != ROWS) for read in reads
    )


def _test_figures(trial: Trial, section: RuleGroup, test: Node, arm: str, seed: int) -> dict[str, Any]:
    """A `beats` compares the low end of the arm's lead with the margin."""
    lead, margin = (
        trial.differences(section).lead(test, arm),
        trial.evaluator(section).value(test.args[0], arm, seed),
    )
    measure = f"least lead over {trial.sheet.names.tested(test)}"
    figures: dict[str, Any] = {"rule": test.text, "holds": None, "measure": measure, "comparison": ">"}
    if not isinstance(lead, Unknown) and not isinstance(margin, Unknown):
        low = Fraction(lead.low)
        figures |= {
            "value": shown(low),
            "threshold": shown(margin),
            "margin": shown(low - margin),
            "holds": lead.is_above(margin),
        }
    return figures


def _figures(evaluator: Evaluator, comparison: Node, arm: str, seed: int) -> dict[str, Any]:
    op, (left, right) = comparison.op, comparison.args
    if not _is_measured(evaluator.names, left) and _is_measured(evaluator.names, right):
        op, left, right = MIRRORED[op], right, left
    value, threshold = (evaluator.value(side, arm, seed) for side in (left, right))
    figures: dict[str, Any] = {"rule": comparison.text, "holds": None, "measure": left.text, "comparison": op}
    if not isinstance(value, Unknown):
        figures["value"] = shown(value)
    if not isinstance(threshold, Unknown):
        figures["threshold"] = shown(threshold)
    if not isinstance(value, Unknown) and not isinstance(threshold, Unknown):
        above = value - threshold
        margin = {">": above, "<": -above, "=": -magnitude(above), "!": magnitude(above)}[op[0]]
        figures |= {
            "margin": shown(margin),
            "holds": margin > 0 or (margin == 0 and op in ("<=", ">=", "==")),
        }
    return figures
