"""Working out a rule over exact rationals, with Kleene's three truth values."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from keepgate.numbers import Exact
from keepgate.rules.reasons import Cause, because, worded
from keepgate.rules.results import Pairings, Scores, exact
from keepgate.rules.row_reader import Side
from keepgate.sheet.reads import SEED, Names, Read, stored_name
from keepgate.sheet.syntax import BEATS, OVER_SEEDS, PAIRED, QUANTIFIERS, Node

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


def metric_of(scores: Scores | Unknown, read: Read) -> Exact | Unknown:
    if isinstance(scores, Unknown):
        return scores
    name = stored_name(read.metric, read.subset)
    if name not in scores.metrics:
        return Unknown(because("not_reported", value=str(read)))
    number = exact(scores.metrics[name])
    return Unknown(because("value_not_finite", value=str(read))) if number is None else number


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
        pairings: Pairings | None = None,
        counted: Callable[[str], Sequence[int]] | None = None,
        beats: Callable[[Node, str, Exact], Value] | None = None,
    ) -> None:
        """`counted` gives the seeds of an arm that count as different runs, if not all do."""
        self.counted = counted or (lambda _arm: seeds)
        self.pairings = pairings or Pairings()
        self.beats = beats
        self.names = names
        self.seeds = seeds
        self.lookup = lookup
        self._known: dict[tuple[Node | str, str, int | None], Value] = {}

    def value(self, node: Node, arm: str, seed: int) -> Value:
        op = node.op
        if op == "number":
            return node.value
        if op == SEED:
            return seed
        if op == "name":
            definition = self.names.definition(node)
            if definition is None:
                (read,) = self.names.direct_reads(node)
                return metric_of(self.lookup(arm, seed, node.owner, node.step), read)
            if (definition, arm, seed) not in self._known:
                self._known[definition, arm, seed] = self.value(definition, arm, seed)
            return self._known[definition, arm, seed]
        if op in PAIRED:
            if (node.text, arm, seed) not in self._known:
                self._known[node.text, arm, seed] = self._paired(node, arm, seed)
            return self._known[node.text, arm, seed]
        if op in OVER_SEEDS:
            if (node, arm, None) not in self._known:
                self._known[node, arm, None] = self._over_seeds(node, arm)
            return self._known[node, arm, None]
        values = [self.value(arg, arm, seed) for arg in node.args]
        if op in ("and", "or") and any(value is (op == "or") for value in values):
            return op == "or"
        if op == BEATS:
            assert self.beats
            return values[0] if isinstance(values[0], Unknown) else self.beats(node, arm, values[0])
        result: Value = first_unknown(values) or _bounded(OPERATIONS[op](*values))
        return result

    def _paired(self, node: Node, arm: str, seed: int) -> Value:
        reads = self.names.direct_reads(node)
        found: list[Any] = [self.lookup(arm, seed, read.owner, read.step) for read in reads]
        if unknown := first_unknown(found):
            return unknown
        ours, theirs = (Side(scores, read.metric) for scores, read in zip(found, reads, strict=True))
        counts = self.pairings.get(
            f"wins{node.text.removeprefix(node.op)} of {arm} on seed {seed}",
            lambda reader: reader.wins(ours, theirs, node.subset),
        )
        if counts is None or isinstance(counts, str):
            return Unknown(because("no_hits", value=node.text))
        return int(counts[PAIRED.index(node.op)])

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
