"""Working out a rule over exact rationals, with Kleene's three truth values."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from keepgate.numbers import Exact
from keepgate.rules.reads import Names
from keepgate.rules.results import Scores, exact
from keepgate.rules.syntax import OVER_SEEDS, PAIRED, Node

# Staging bounds values for metrics of ordinary size; this bounds the time for any others.
_MOST_BITS = 2**16


@dataclass(frozen=True, slots=True)
class Unknown:
    why: str
    stopped: bool = False
    """A stop rule or the owner ended the run that the value needs."""


Value = Exact | bool | Unknown
Lookup = Callable[[str, int, str], Scores | Unknown]
"""Given an arm, a seed and an owner ("" for that run itself), the scores that the owner's name stands for."""


def ceil_sqrt(number: Exact) -> int:
    whole = math.ceil(number)
    return math.isqrt(whole - 1) + 1 if whole > 0 else 0


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda top, bottom: Fraction(top, bottom) if bottom else Unknown("it divides by zero"),
    "negate": operator.neg,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "min": min,
    "max": max,
    "abs": abs,
    "ceil": math.ceil,
    "floor": math.floor,
    "ceil_sqrt": lambda x: ceil_sqrt(x) if x >= 0 else Unknown("it takes the root of a negative number"),
}


def first_unknown(values: Sequence[Value]) -> Unknown | None:
    """An unknown among the values: one that a stop explains, if there is any."""
    found = None
    for value in values:
        if isinstance(value, Unknown) and (found is None or value.stopped > found.stopped):
            found = value
    return found


def _bounded(value: Any) -> Any:
    if (
        isinstance(value, Unknown)
        or value.numerator.bit_length() + value.denominator.bit_length() <= _MOST_BITS
    ):
        return value
    return Unknown("a value in it is too large to work out")


class Evaluator:
    """Rules on one set of scores. A named value is worked out once for each run."""

    def __init__(self, names: Names, seeds: Sequence[int], lookup: Lookup) -> None:
        self.names = names
        self.seeds = seeds
        self.lookup = lookup
        self._known: dict[tuple[Node, str, int | None], Value] = {}

    def value(self, node: Node, arm: str, seed: int) -> Value:
        op = node.op
        if op == "number":
            return node.value
        if op == "name":
            definition = self.names.definition(node)
            if definition is None:
                return self._metric(node, arm, seed)
            if (definition, arm, seed) not in self._known:
                self._known[definition, arm, seed] = self.value(definition, arm, seed)
            return self._known[definition, arm, seed]
        if op in PAIRED:
            return self._paired(node, arm, seed)
        if op in OVER_SEEDS:
            if (node, arm, None) not in self._known:
                self._known[node, arm, None] = self._over_seeds(node, arm)
            return self._known[node, arm, None]
        values = [self.value(arg, arm, seed) for arg in node.args]
        if op in ("and", "or") and any(value is (op == "or") for value in values):
            return op == "or"
        result: Value = first_unknown(values) or _bounded(OPERATIONS[op](*values))
        return result

    def _metric(self, node: Node, arm: str, seed: int) -> Value:
        scores = self.lookup(arm, seed, node.owner)
        if isinstance(scores, Unknown):
            return scores
        if node.name not in scores.metrics:
            return Unknown(f"{node.text} was not reported")
        number = exact(scores.metrics[node.name])
        return Unknown(f"{node.text} is not finite") if number is None else number

    def _paired(self, node: Node, arm: str, seed: int) -> Value:
        own, other = self.lookup(arm, seed, ""), self.lookup(arm, seed, node.owner)
        if isinstance(own, Unknown):
            return other if isinstance(other, Unknown) and other.stopped else own
        if isinstance(other, Unknown):
            return other
        if own.hits is None or other.hits is None or len(own.hits) != len(other.hits):
            return Unknown(f"{node.text} lacks the hits of both sides on the same rows")
        right, wrong = (own.hits, other.hits) if node.op == "wins" else (other.hits, own.hits)
        return (int.from_bytes(right) & ~int.from_bytes(wrong)).bit_count()

    def _over_seeds(self, node: Node, arm: str) -> Value:
        values: list[Any] = [self.value(node.args[0], arm, seed) for seed in self.seeds]
        if unknown := first_unknown(values):
            return unknown
        if node.op == "spread":
            spread: Value = _bounded(max(values) - min(values))
            return spread
        total = 0
        for value in values:
            total = _bounded(total + value)
            if isinstance(total, Unknown):
                return total
        return Fraction(total, len(values))
