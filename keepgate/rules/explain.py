"""A verdict with its working shown: each rule by arm and seed, with value, threshold and margin."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, partial
from operator import neg, pos
from typing import Any

from msgspec.structs import asdict

from keepgate.numbers import shown
from keepgate.rules.arm_verdict import panel_steps
from keepgate.rules.evaluate import OPERATIONS, Unknown, Value
from keepgate.rules.results import Results
from keepgate.rules.standing import Background
from keepgate.rules.trial import Trial
from keepgate.rules.verdict import Decision, decide_trial, with_standing
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import ON_SLICE, RuleGroup
from keepgate.sheet.reads import ROWS, Names
from keepgate.sheet.syntax import BEATS, COMPARISONS, MIRRORED, PAIRED, Node
from keepgate.stats.paired import Interval
from keepgate.structs import Struct

# A `let` can give a short rule very many comparisons.
_MOST_COMPARISONS = 64
# From how far the value is above the threshold, by the comparison's first character.
_MARGINS: dict[str, Callable[[Any], Any]] = {">": pos, "<": neg, "=": lambda above: -abs(above), "!": abs}


class Comparison(Struct, gc=False):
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
    comparisons: tuple[Comparison, ...] = ()
    """Each comparison in a rule that is more than one."""


class Judgement(Decision, kw_only=True):
    rules: list[RuleResult]


class _Part(Struct):
    """One comparison in a rule, turned so that what a run scores is on the left."""

    node: Node
    op: str
    left: Node
    right: Node


_NO_FIGURES = Comparison("", None)


def judge(sheet: Sheet, results: Results) -> Judgement:
    trial = Trial(sheet, results)
    steps = panel_steps(trial)
    parts_of = cache(partial(_parts, sheet.names))
    rules: list[RuleResult] = []
    for arm in sheet.arms:
        sections: list[RuleGroup] = ["checks"]
        if arm in steps:
            sections += ["power", "bars"] if steps[arm] else ["power", "bars", *ON_SLICE]
            sections += [] if sheet.bars else ["outcomes"]
        for section in sections:
            for name, rule in sheet.rules(section, arm).items():
                rules += _results(trial, section, name, arm, parts_of(rule))
    return with_standing(sheet, Judgement(**asdict(decide_trial(trial, steps)), rules=rules), Background())


def _results(
    trial: Trial, section: RuleGroup, name: str, arm: str, parts: list[_Part]
) -> Iterator[RuleResult]:
    rule = trial.sheet.rules(section, arm)[name]
    is_one = trial.sheet.names.resolved(rule).op in (*COMPARISONS, BEATS)
    by_part = [_by_seed(trial, section, part, arm) for part in parts]
    values = trial.evaluator(section).values(rule, arm)
    for seed, value, *compared in zip(trial.seeds, values, *by_part, strict=True):
        own = compared.pop() if is_one else _NO_FIGURES
        yield RuleResult(
            rule.text,
            value if isinstance(value, bool) else None,
            own.measure,
            own.value,
            own.comparison,
            own.threshold,
            own.margin,
            section=section,
            name=name,
            arm=arm,
            seed=seed,
            why_unknown=value.why if isinstance(value, Unknown) else None,
            comparisons=tuple(compared),
        )


def _parts(names: Names, rule: Node) -> list[_Part]:
    parts = []
    for node in _comparisons(names, rule):
        op, left, right = node.op, node.args[0], node.args[-1]
        if op != BEATS and not _is_measured(names, left) and _is_measured(names, right):
            op, left, right = MIRRORED[op], right, left
        parts.append(_Part(node, op, left, right))
    return parts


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


def _by_seed(trial: Trial, section: RuleGroup, part: _Part, arm: str) -> Iterator[Comparison]:
    values = trial.evaluator(section).values
    if part.op != BEATS:
        return map(partial(_compared, part), values(part.left, arm), values(part.right, arm))
    lead = trial.differences(section).lead(part.node, arm)
    return (_tested(trial.sheet.names, part.node, lead, margin) for margin in values(part.left, arm))


def _tested(names: Names, test: Node, lead: Interval | Unknown, margin: Value) -> Comparison:
    """A `beats` compares the low end of the arm's lead with the margin."""
    measure = f"least lead over {names.tested(test)}"
    if isinstance(lead, Unknown) or isinstance(margin, Unknown):
        return Comparison(test.text, None, measure, comparison=">")
    low = Fraction(lead.ends()[0])
    return Comparison(
        test.text, lead.is_above(margin), measure, shown(low), ">", shown(margin), shown(low - margin)
    )


def _compared(part: _Part, value: Value, threshold: Value) -> Comparison:
    op, holds, margin = part.op, None, None
    if not isinstance(value, Unknown) and not isinstance(threshold, Unknown):
        holds, margin = OPERATIONS[op](value, threshold), shown(_MARGINS[op[0]](value - threshold))
    return Comparison(part.node.text, holds, part.left.text, _figure(value), op, _figure(threshold), margin)


def _figure(value: Value) -> int | float | None:
    return None if isinstance(value, Unknown) else shown(value)
