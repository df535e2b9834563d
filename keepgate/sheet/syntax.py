"""Rules as trees. Each node carries its canonical text, so that every spelling of a rule hashes alike."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, NoReturn

from keepgate.canonical import decimal_text
from keepgate.errors import KeepgateError
from keepgate.numbers import GROUPED, UNSIGNED, Exact, NumberTooLong, one_or_two, read_number
from keepgate.wording import brief, nearest

MAX_DEPTH = 100

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
COMPARISONS = tuple(MIRRORED)
LOGIC = ("and", "or", "not")
PAIRED = ("wins", "losses")
QUANTIFIERS = ("any_seed", "all_seeds")
OVER_SEEDS = ("spread", "mean", *QUANTIFIERS)
BEATS = "beats"
FUNCTIONS = ("min", "max", "abs", "ceil", "floor", "ceil_sqrt", *OVER_SEEDS, *PAIRED, BEATS)
NAME = r"[^\W\d]\w*"

_COMPARISON = 4
_ATOM = 8
_INFIX = {"or": 1, "and": 2, **dict.fromkeys(COMPARISONS, _COMPARISON), "+": 5, "-": 5, "*": 6, "/": 6}
_BINDING = {**_INFIX, "not": 3, "negate": 7}
_WORDS = rf"(?P<number>{UNSIGNED})|(?P<name>{NAME}|`[^`]+`)|(?P<sign>[<>=!]=|\*\*|=[<>]|\S)"
_TOKEN = re.compile(rf"(?P<grouped>(?<![\w.]){GROUPED}(?![\d_]))|{_WORDS}")
_TYPESET = str.maketrans({"≥": ">=", "≤": "<=", "≠": "!=", "−": "-", "×": "*"})
_INSTEAD = {
    "=": "write `==` to compare",
    "=>": "write `>=`",
    "=<": "write `<=`",
    "&": "write `and`",
    "AND": "write `and`",
    "|": "write `or`",
    "OR": "write `or`",
    "!": "write `not`",
    "%": "write a share as a product, such as `0.05 * rows`",
    ",": "write numbers as 14287, 14_287 or 0.5",
    "`": "put a backtick on each side of the name",
    "**": "write a power as a product",
    "^": "write a power as a product",
}


class RuleError(KeepgateError):
    def __init__(self, message: str, suggestion: str) -> None:
        super().__init__(f"{message}; {suggestion}")
        self.message = message
        self.suggestion = suggestion


class Node:
    """`op` is an operator, a function, "number" (see `value`) or "name" (see `owner` and `name`).

    `A.x[s]@5` has the `owner` A, the `subset` s and the `step` 5. A pairing has the names that it compares
    as `sides`, and may have a subset and a step too. `beats` names its control's metric in the same way as
    `A.x[s]@5` does, with no `name` for the main one, and its one operand is the margin.
    """

    __slots__ = ("args", "depth", "name", "op", "owner", "sides", "step", "subset", "terms", "text", "value")

    def __init__(
        self,
        op: str,
        text: str,
        *args: "Node",
        value: Exact = 0,
        owner: str = "",
        name: str = "",
        subset: str = "",
        step: int | None = None,
        sides: "tuple[Node, ...]" = (),
    ) -> None:
        self.subset = subset
        self.step = step
        self.sides = sides
        self.op = op
        self.text = text
        self.args = args
        self.value = value
        self.owner = owner
        self.name = name
        self.terms: int = 1 + sum(arg.terms for arg in args)
        self.depth: int = 1 + max((arg.depth for arg in args), default=0)
        if self.depth > MAX_DEPTH:
            raise too_deep()

    @property
    def is_bare_name(self) -> bool:
        """Only a name with no owner, subset or step can be a named value."""
        return self.op == "name" and not (self.owner or self.subset) and self.step is None


def too_deep() -> RuleError:
    return RuleError(f"the rule is more than {MAX_DEPTH} operations deep", "make it simpler")


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression(0, 0)
    parser.expect("", "an operator or the end of the rule")
    return node


def quoted(name: str) -> str:
    """The name as a rule writes it."""
    return name if re.fullmatch(NAME, name) and name not in LOGIC else f"`{name}`"


def reference(owner: str, name: str, subset: str = "", step: int | None = None) -> str:
    """The canonical text of a metric, such as `A.x[s]@5`."""
    return ".".join(quoted(part) for part in (owner, name) if part) + _suffix(subset, step)


def _suffix(subset: str, step: int | None) -> str:
    return (f"[{quoted(subset)}]" if subset else "") + ("" if step is None else f"@{step}")


def _operand(node: Node, binding: int) -> str:
    return node.text if _BINDING.get(node.op, _ATOM) >= binding else f"({node.text})"


def _infix(op: str, left: Node, right: Node) -> Node:
    binding = _INFIX[op]
    left_text = _operand(left, binding + (op in COMPARISONS))
    return Node(op, f"{left_text} {op} {_operand(right, binding + 1)}", left, right)


def _has_and(node: Node) -> bool:
    return node.op == "and" or any(map(_has_and, node.args))


class _Parser:
    def __init__(self, text: str) -> None:
        found = [(match.lastgroup, match.group()) for match in _TOKEN.finditer(text.translate(_TYPESET))]
        for kind, token in found:
            if kind == "grouped":
                raise RuleError(*one_or_two(token))
        self.tokens = [(None, ""), *reversed(found)]
        self.previous = ""

    @property
    def next(self) -> str:
        return self.tokens[-1][1]

    def take(self) -> str:
        self.previous = self.tokens.pop()[1]
        return self.previous

    def refuse(self, wanted: str) -> NoReturn:
        found = f"`{brief(self.next)}`" if self.next else "the end of the rule"
        where = f"after `{brief(self.previous)}`" if self.previous else "at the start"
        suggestion = _INSTEAD.get(self.next, "a rule looks like `score >= control.score + noise`")
        if not self.next and wanted == "`)`":
            suggestion = "close the bracket; inside {…}, put quotes round a rule that has a comma"
        raise RuleError(f"expected {wanted} {where}, but found {found}", suggestion)

    def expect(self, token: str, wanted: str) -> None:
        if self.next != token:
            self.refuse(wanted)
        self.take()

    def name(self, wanted: str) -> str:
        if self.tokens[-1][0] != "name" or self.next in LOGIC:
            self.refuse(wanted)
        return self.take().strip("`")

    def expression(self, binding: int, nesting: int) -> Node:
        if nesting > 2 * MAX_DEPTH:
            raise too_deep()
        left = self.operand(nesting + 1)
        chained = None
        while _INFIX.get(self.next, 0) > binding:
            op = self.take()
            right = self.expression(_INFIX[op], nesting + 1)
            if chained and op in COMPARISONS:
                # The middle of a chain is written out twice, so chains in chains would double at each level.
                if _has_and(chained):
                    message = f"`{brief(chained.text)}` is compared as a number, but has true or false in it"
                    raise RuleError(message, "join comparisons with `and` or `or`")
                left = _infix("and", left, _infix(op, chained, right))
            else:
                left = _infix(op, left, right)
            chained = right if op in COMPARISONS else None
        return left

    def operand(self, nesting: int) -> Node:
        if self.tokens[-1][0] == "number":
            return _number(self.take())
        if self.next == "(":
            self.take()
            inner = self.expression(0, nesting)
            self.expect(")", "`)`")
            return inner
        if self.next == "not":
            self.take()
            inner = self.expression(_BINDING["not"], nesting)
            return Node("not", f"not {_operand(inner, _BINDING['not'])}", inner)
        if self.next in ("-", "+"):
            sign = self.take()
            inner = self.expression(_BINDING["negate"], nesting)
            return inner if sign == "+" else Node("negate", f"-{_operand(inner, _BINDING['negate'])}", inner)
        name = self.name("a number or a name")
        if self.next == "(":
            return self.call(name, nesting)
        return self.metric(name)

    def metric(self, name: str) -> Node:
        """What follows a name that has just been taken."""
        owner = ""
        if self.next == ".":
            self.take()
            owner, name = name, self.name("a metric")
        where = self.where()
        return Node("name", reference(owner, name, **where), owner=owner, name=name, **where)

    def where(self) -> dict[str, Any]:
        """A `[subset]` and an `@step`, in either order."""
        found: dict[str, Any] = {}
        while (key := {"[": "subset", "@": "step"}.get(self.next)) and key not in found:
            self.take()
            if key == "subset":
                found[key] = self.name("a subset")
                self.expect("]", "`]`")
            elif self.tokens[-1][0] == "number" and isinstance(step := _number(self.next).value, int):
                self.take()
                found[key] = step
            else:
                self.refuse("a step")
        return found

    def pairing(self, function: str) -> Node:
        sides = [self.metric(self.name("an arm, a baseline or a metric"))]
        if self.next == ",":
            self.take()
            sides.append(self.metric(self.name("an arm, a baseline or a metric")))
        self.expect(")", "`)`")
        where = self.where()
        # Both sides are counted on the same rows, wherever the subset is written.
        subsets = {side.subset for side in sides} | {where.get("subset", "")}
        if len(subsets - {""}) > 1:
            raise RuleError(f"`{function}` compares its sides on the same rows", "name one subset")
        subset, step = max(subsets), where.get("step")
        inside = ", ".join(reference(side.owner, side.name, step=side.step) for side in sides)
        text = f"{function}({inside}){_suffix(subset, step)}"
        return Node(function, text, subset=subset, step=step, sides=tuple(sides))

    def test(self, nesting: int) -> Node:
        other = self.name("an arm or a baseline")
        metric, margin = Node("name", ""), _number("0")
        if self.next == ".":
            raise RuleError(
                "`beats` takes the metric after a comma", f"write `beats({quoted(other)}, METRIC)`"
            )
        if self.next == ",":
            self.take()
            if self.tokens[-1][0] == "number" or self.next in ("-", "+"):
                advice = f"write `beats({quoted(other)}, METRIC, MARGIN)`"
                raise RuleError("`beats` takes a metric before its margin", advice)
            metric = self.metric(self.name("a metric"))
            if metric.owner:
                raise RuleError(
                    "`beats` compares the same metric of both sides", f"write `{metric.name}` alone"
                )
        if self.next == ",":
            self.take()
            margin = self.expression(0, nesting)
        self.expect(")", "`)`")
        parts = (quoted(other), metric.text, "" if margin.text == "0" else margin.text)
        text = f"{BEATS}({', '.join(filter(None, parts))})"
        return Node(
            BEATS, text, margin, owner=other, name=metric.name, subset=metric.subset, step=metric.step
        )

    def call(self, function: str, nesting: int) -> Node:
        if function not in FUNCTIONS:
            raise RuleError(f"there is no function `{brief(function)}`", nearest(function, FUNCTIONS))
        self.take()
        if function in PAIRED:
            return self.pairing(function)
        if function == BEATS:
            return self.test(nesting)
        args = [self.expression(0, nesting)]
        while self.next == ",":
            self.take()
            args.append(self.expression(0, nesting))
        self.expect(")", "`)`")
        if function in ("min", "max") and len(args) < 2:
            raise RuleError(f"`{function}` needs two or more values", "over seeds, use `spread` or `mean`")
        if function not in ("min", "max") and len(args) > 1:
            raise RuleError(f"`{function}` takes one value, not {len(args)}", _INSTEAD[","])
        return Node(function, f"{function}({', '.join(arg.text for arg in args)})", *args)


def _number(text: str) -> Node:
    try:
        number = read_number(text)
    except NumberTooLong as error:
        raise RuleError(str(error), f"shorten `{brief(text)}`") from None
    if isinstance(number, Decimal):
        return Node("number", decimal_text(number), value=Fraction(number))
    assert number is not None
    return Node("number", str(number), value=number)
