"""Rules as trees. Each node carries its canonical text, so that every spelling of a rule hashes alike."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NoReturn

from keepgate.canonical import decimal_text
from keepgate.errors import KeepgateError
from keepgate.numbers import UNSIGNED, Exact, NumberTooLong, read_number
from keepgate.sheet.problems import brief, nearest

MAX_DEPTH = 100

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
COMPARISONS = tuple(MIRRORED)
LOGIC = ("and", "or", "not")
PAIRED = ("wins", "losses")
OVER_SEEDS = ("spread", "mean")
FUNCTIONS = ("min", "max", "abs", "ceil", "floor", "ceil_sqrt", *OVER_SEEDS, *PAIRED)
NAME = r"[^\W\d]\w*"

_COMPARISON = 4
_ATOM = 8
_INFIX = {"or": 1, "and": 2, **dict.fromkeys(COMPARISONS, _COMPARISON), "+": 5, "-": 5, "*": 6, "/": 6}
_BINDING = {**_INFIX, "not": 3, "negate": 7}
_TOKEN = re.compile(rf"(?P<number>{UNSIGNED})|(?P<name>{NAME})|(?P<sign>[<>=!]=|\*\*|=[<>]|\S)")
# Messages and pages write numbers so. Inside `min` or `max` one would pass for two.
_THOUSANDS = re.compile(r"(?<![\w.])\d{1,3},\d{3}(?![\d_])")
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

    The `owner` of `A.top1` and of `wins(A)` is A; a bare name has none.
    """

    __slots__ = ("args", "depth", "name", "op", "owner", "terms", "text", "value")

    def __init__(
        self, op: str, text: str, *args: "Node", value: Exact = 0, owner: str = "", name: str = ""
    ) -> None:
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


def too_deep() -> RuleError:
    return RuleError(f"the rule is more than {MAX_DEPTH} operations deep", "make it simpler")


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Node:
    if grouped := _THOUSANDS.search(text):
        raise RuleError(
            f"`{grouped[0]}` could be one number or two",
            f"write {grouped[0].replace(',', '_')} for one, or put a space after the comma",
        )
    parser = _Parser(text)
    node = parser.expression(0, 0)
    parser.expect("", "an operator or the end of the rule")
    return node


def _operand(node: Node, binding: int) -> str:
    return node.text if _BINDING.get(node.op, _ATOM) >= binding else f"({node.text})"


def _infix(op: str, left: Node, right: Node) -> Node:
    binding = _INFIX[op]
    left_text = _operand(left, binding + (op in COMPARISONS))
    return Node(op, f"{left_text} {op} {_operand(right, binding + 1)}", left, right)


class _Parser:
    def __init__(self, text: str) -> None:
        found = [(match.lastgroup, match.group()) for match in _TOKEN.finditer(text.translate(_TYPESET))]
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
        suggestion = _INSTEAD.get(self.next, "a rule looks like `top1 >= unigram.top1 + noise`")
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
        return self.take()

    def expression(self, binding: int, nesting: int) -> Node:
        if nesting > 2 * MAX_DEPTH:
            raise too_deep()
        left = self.operand(nesting + 1)
        chained = None
        while _INFIX.get(self.next, 0) > binding:
            op = self.take()
            right = self.expression(_INFIX[op], nesting + 1)
            if chained and op in COMPARISONS:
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
        if self.next == ".":
            self.take()
            metric = self.name("a metric")
            return Node("name", f"{name}.{metric}", owner=name, name=metric)
        return Node("name", name, name=name)

    def call(self, function: str, nesting: int) -> Node:
        if function not in FUNCTIONS:
            raise RuleError(f"there is no function `{brief(function)}`", nearest(function, FUNCTIONS))
        self.take()
        if function in PAIRED:
            other = self.name("an arm or a baseline")
            self.expect(")", "`)`")
            return Node(function, f"{function}({other})", owner=other)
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
