"""A bar solved for the arm's own metric: the number that it asks for on this panel."""

import math
from dataclasses import dataclass
from fractions import Fraction

from keepgate.fitness.bounds import Bounds, Linear, Symbol, Unbounded, Undefined
from keepgate.fitness.ranges import Ranges
from keepgate.numbers import Exact, magnitude, shown, spelled
from keepgate.sheet.reads import Read
from keepgate.sheet.syntax import COMPARISONS, MIRRORED, PAIRED, Node

_MOST_DEMANDS = 8


@dataclass(frozen=True)
class Demand:
    """`own op against`, where `own` is made of the arm's final scores and its first has weight 1."""

    own: Linear
    op: str
    against: Linear


def demands(bounds: Bounds, bar: Node) -> list[Demand | None]:
    """The comparisons that the bar joins with `and`; None for a part that is anything else."""
    pending, found = [bar], list[Demand | None]()
    while pending and len(found) < _MOST_DEMANDS:
        node = bounds.names.resolved(pending.pop())
        if node.op == "and":
            pending += reversed(node.args)
        else:
            found.append(_demand(bounds, node) if node.op in COMPARISONS else None)
    return [*found, None] if pending else found


def _is_own(symbol: Symbol) -> bool:
    return isinstance(symbol, Read) and (symbol.op in PAIRED or (symbol.op == "name" and not symbol.owner))


def _demand(bounds: Bounds, comparison: Node) -> Demand | None:
    try:
        gap = bounds.form(comparison.args[0]).plus(bounds.form(comparison.args[1]), -1)
    except (Unbounded, Undefined):
        return None
    own = Linear(0, {symbol: weight for symbol, weight in gap.terms.items() if _is_own(symbol)})
    if not own.terms:
        return None
    scale = 1 / Fraction(next(iter(own.terms.values())))
    op = comparison.op if scale > 0 else MIRRORED[comparison.op]
    return Demand(own.times(scale), op, own.plus(gap, -1).times(scale))


def stated(bounds: Bounds, demand: Demand) -> tuple[str, Exact | None]:
    """The demand in words, and its threshold if that is one number. A noise band is taken at its kindest."""
    op, against = demand.op, demand.against
    metrics: dict[Symbol, Exact] = {
        key: weight for key, weight in against.terms.items() if isinstance(key, Read)
    }
    low, high = bounds.span(against.plus(Linear(0, metrics), -1))
    if low != high and op in ("==", "!="):
        return f"{_spelled(demand.own)} {op} {_spelled(against)}", None
    number = low if op[0] == ">" else high
    is_whole = all(
        isinstance(key, Read) and bounds.ranges.is_whole(key) and weight.denominator == 1
        for key, weight in (*demand.own.terms.items(), *metrics.items())
    )
    if is_whole and op[0] == ">":
        op, number = ">=", math.ceil(number) if op == ">=" else math.floor(number) + 1
    elif is_whole and op[0] == "<":
        op, number = "<=", math.floor(number) if op == "<=" else math.ceil(number) - 1
    words = f"{_spelled(demand.own)} {op} {_spelled(Linear(number, metrics))}"
    if low != high:
        words += " at the least" if op[0] == ">" else " at the most"
    return words, None if metrics else number


def _spelled(form: Linear) -> str:
    parts = [
        (weight, str(symbol) if abs(weight) == 1 else f"{spelled(shown(magnitude(weight)))} * {symbol}")
        for symbol, weight in form.terms.items()
    ]
    if form.constant or not parts:
        parts.append((form.constant, spelled(shown(magnitude(form.constant)))))
    text = " ".join(f"{'-' if weight < 0 else '+'} {words}" for weight, words in parts)
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def within_noise(bounds: Bounds, demand: Demand, control: str) -> bool:
    """Whether the bar is certain to be nearer to the control than the noise band is wide."""
    first = next(iter(demand.own.terms))
    assert isinstance(first, Read)
    baselines = bounds.ranges.sheet.baselines
    if "noise" not in bounds.names.values or first.subset:
        return False
    if demand.own.terms == {Read("wins", control): 1, Read("losses", control): -1}:
        lead = demand.against
    elif len(demand.own.terms) == 1 and first.op == "name":
        if control in baselines and first.metric not in baselines[control]:
            return False
        lead = demand.against.plus(bounds.metric(first._replace(owner=control)), -1)
    else:
        return False
    try:
        noise = bounds.form(bounds.names.values["noise"])
    except (Unbounded, Undefined):
        return False
    if bounds.span(lead) == (0, 0):
        return bounds.span(noise).high > 0
    return bounds.span(lead.plus(noise, -1)).high < 0 < bounds.span(lead.plus(noise)).low


def needs(bounds: Bounds, rule: Node) -> tuple[str | None, int | float | None]:
    """What a bar asks for on this panel in words, and its threshold if it has just one."""
    parts = demands(bounds, rule)
    if not bounds.ranges.dataset or None in parts:
        return None, None
    words, numbers = zip(*(stated(bounds, part) for part in parts if part), strict=True)
    return " and ".join(words), shown(numbers[0]) if len(numbers) == 1 and numbers[0] is not None else None


def needs_if_seeds_agree(ranges: Ranges, rule: Node) -> tuple[str | None, int | float | None]:
    """The same for a bar that a trainer requires, which may allow for the spread between seeds."""
    if rule.op not in COMPARISONS or (limit := Bounds(ranges, seeds_agree=True).form(rule.args[1])).terms:
        return needs(Bounds(ranges), rule)
    threshold = shown(limit.constant)
    return f"{rule.args[0].text} {rule.op} {spelled(threshold)} if the seeds agree", threshold
