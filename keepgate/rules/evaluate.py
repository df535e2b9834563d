"""Working out a rule over exact rationals, with Kleene's three truth values."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from keepgate.numbers import Exact
from keepgate.rules.reasons import Cause, because, worded
from keepgate.rules.results import Scores, exact
from keepgate.sheet.reads import SEED, Names, Read
from keepgate.sheet.syntax import OVER_SEEDS, PAIRED, QUANTIFIERS, Node

# Staging bounds values for metrics of ordinary size; this bounds the time for any others.
_MOST_BITS = 2**16


@dataclass(frozen=True, slots=True)
class Unknown:
    cause: Cause
    stopped: bool = False
    """A stop rule or the owner ended the run that the value needs."""

    @property
    def why(self) -> str:
        return worded(self.cause)


Value = Exact | bool | Unknown
Lookup = Callable[[str, int, str, int | None], Scores | Unknown]
"""Given an arm and a seed, the scores of an owner ("" for that run itself) at a step (None for the last)."""


def ceil_sqrt(number: Exact) -> int:
    whole = math.ceil(number)
    return math.isqrt(whole - 1) + 1 if whole > 0 else 0


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda top, bottom: Fraction(top, bottom) if bottom else Unknown(because("divides_by_zero")),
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
    "ceil_sqrt": lambda x: ceil_sqrt(x) if x >= 0 else Unknown(because("negative_root")),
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
    return Unknown(because("too_large"))


class Evaluator:
    """Rules on one set of scores. A named value is worked out once for each run."""

    def __init__(
        self,
        names: Names,
        seeds: Sequence[int],
        lookup: Lookup,
        counted: Callable[[str], Sequence[int]] | None = None,
        subsets: Mapping[str, bytes] | None = None,
    ) -> None:
        """`counted` gives the seeds of an arm that count as different runs, if not all do."""
        self.counted = counted or (lambda _arm: seeds)
        self.subsets = subsets or {}
        self.names = names
        self.seeds = seeds
        self.lookup = lookup
        self._known: dict[tuple[Node, str, int | None], Value] = {}

    def value(self, node: Node, arm: str, seed: int) -> Value:
        op = node.op
        if op == "number":
            return node.value
        if op == SEED:
            return seed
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
        scores = self.lookup(arm, seed, node.owner, node.step)
        if isinstance(scores, Unknown):
            return scores
        name = f"{node.name}[{node.subset}]" if node.subset else node.name
        if name not in scores.metrics:
            return Unknown(because("not_reported", value=node.text))
        number = exact(scores.metrics[name])
        return Unknown(because("value_not_finite", value=node.text)) if number is None else number

    def _paired(self, node: Node, arm: str, seed: int) -> Value:
        sides = [self._hits(side, arm, seed) for side in self.names.direct_reads(node)]
        if unknown := first_unknown([side for side in sides if isinstance(side, Unknown)]):
            return unknown
        bits = [*sides, self.subsets.get(node.subset)] if node.subset else sides
        packed = [each for each in bits if isinstance(each, bytes)]
        if len(packed) < len(bits) or len(set(map(len, packed))) > 1:
            return Unknown(because("no_hits", value=node.text))
        first, second, *subset = map(int.from_bytes, packed)
        only = first & ~second if node.op == "wins" else second & ~first
        return (only & subset[0] if subset else only).bit_count()

    def _hits(self, side: Read, arm: str, seed: int) -> bytes | Unknown | None:
        scores = self.lookup(arm, seed, side.owner, side.step)
        if isinstance(scores, Unknown):
            return scores
        return scores.hits if side.metric in ("", self.names.paired) else scores.other_hits.get(side.metric)

    def _over_seeds(self, node: Node, arm: str) -> Value:
        # A repeated run can only widen a spread or fail `all_seeds`, so there it does no harm.
        seeds = self.counted(arm) if node.op in ("mean", "any_seed") else self.seeds
        values: list[Any] = [self.value(node.args[0], arm, seed) for seed in seeds]
        if node.op in QUANTIFIERS:
            settles = node.op == "any_seed"
            return (
                settles if any(value is settles for value in values) else first_unknown(values) or not settles
            )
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
