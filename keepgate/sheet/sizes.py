"""The kind of a rule's value, and how large it can grow: staging refuses what would never finish."""

from typing import NamedTuple

from keepgate.sheet.syntax import BEATS, COMPARISONS, LOGIC, OVER_SEEDS, QUANTIFIERS, Node, RuleError
from keepgate.wording import brief

METRIC_BITS = 64


class Measure(NamedTuple):
    """A value's kind, and bounds on its depth and on the bits above and below its fraction bar."""

    is_truth: bool
    depth: int
    top: int = 1
    bottom: int = 0


def combined(node: Node, args: list[Measure]) -> Measure:
    """The measure of an operation, from those of its operands."""
    on_truths = (*LOGIC, *QUANTIFIERS)
    for arg, measure in zip(node.args, args, strict=True):
        if node.op in on_truths and not measure.is_truth:
            raise RuleError(
                f"`{node.op}` needs true or false, but `{brief(arg.text)}` is a number", "compare it"
            )
        if node.op not in on_truths and measure.is_truth:
            raise RuleError(
                f"`{brief(arg.text)}` is true or false, not a number", "join it with `and` or `or`"
            )
    depth = 1 + max(arg.depth for arg in args)
    if node.op in (*on_truths, *COMPARISONS, BEATS):
        return Measure(True, depth)
    left, right = args[0], args[-1]
    if node.op == "*":
        return Measure(False, depth, left.top + right.top, left.bottom + right.bottom)
    if node.op == "/":
        return Measure(False, depth, left.top + right.bottom, left.bottom + right.top)
    if node.op in ("+", "-", *OVER_SEEDS):
        top = max(left.top + right.bottom, right.top + left.bottom) + 1
        return Measure(False, depth, top, left.bottom + right.bottom)
    bottom = 0 if node.op in ("ceil", "floor", "ceil_sqrt") else max(arg.bottom for arg in args)
    return Measure(False, depth, max(arg.top for arg in args), bottom)
