"""Working out a rule over exact rationals, with Kleene's three truth values."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from typing import Any

from keepgate.numbers import Exact
from keepgate.rules.reasons import Cause, because, worded
from keepgate.rules.results import Pairing, Pairings, Scores, exact
from keepgate.rules.row_reader import RowReader, Side
from keepgate.sheet.reads import SEED, Names, Read, stored_name
from keepgate.sheet.syntax import BEATS, COMPARISONS, LOGIC, OVER_SEEDS, PAIRED, QUANTIFIERS, Node
from keepgate.structs import Struct

# Staging bounds values for metrics of ordinary size; this bounds the time for any others.
_MOST_BITS = 2**16


class Unknown(Struct):
    cause: Cause
    stopped: bool = False
    """A stop rule or the owner ended the run that the value needs."""

    @property
    def why(self) -> str:
        return worded(self.cause)


Value = Exact | bool | Unknown
Lookup = Callable[[str, str, int | None], Sequence[Scores | Unknown]]
"""For an arm: each seed's scores of an owner ("" for the arm itself) at a step (None for the last)."""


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
_TRUTHS = {*COMPARISONS, *LOGIC}


def first_unknown(values: Sequence[Value]) -> Unknown | None:
    """An unknown among the values: one that a stop explains, if there is any."""
    found = None
    for value in values:
        if isinstance(value, Unknown) and (found is None or value.stopped > found.stopped):
            found = value
    return found


def metric_of(by_seed: Sequence[Scores | Unknown], read: Read) -> list[Any]:
    """Each is exact, or unknown."""
    name = stored_name(read.metric, read.subset)
    values: list[Exact | Unknown] = []
    for scores in by_seed:
        if isinstance(scores, Unknown):
            values.append(scores)
        elif (metric := scores.metrics.get(name)) is None:
            values.append(Unknown(because("not_reported", value=str(read))))
        elif (number := exact(metric)) is None:
            values.append(Unknown(because("value_not_finite", value=str(read))))
        else:
            values.append(number)
    return values


def _bounded(value: Any) -> Any:
    if isinstance(value, Unknown):
        return value
    top, bottom = value.as_integer_ratio()
    return value if top.bit_length() + bottom.bit_length() <= _MOST_BITS else Unknown(because("too_large"))


def _with_unknowns(op: str) -> Callable[..., Any]:
    """The operation on values of which some may be unknown."""

    def apply(*values: Value) -> Any:
        if op in ("and", "or") and any(value is (op == "or") for value in values):
            return op == "or"
        return first_unknown(values) or OPERATIONS[op](*values)

    return apply


class Evaluator:
    """Rules on one set of scores. Each part of a rule is worked out once for an arm, on all seeds at once."""

    def __init__(
        self,
        names: Names,
        seeds: Sequence[int],
        lookup: Lookup,
        pairings: Pairings,
        counted: Callable[[str, Sequence[Any]], Sequence[Any]] | None = None,
        beats: Callable[[Node, str, Exact], Value] | None = None,
    ) -> None:
        """Of an arm's values by seed, `counted` gives those that count as different runs, if not all do."""
        self.counted = counted
        self.pairings = pairings
        self.beats = beats
        self.names = names
        self.seeds = seeds
        self.lookup = lookup
        self._known: dict[str, dict[str, tuple[Value, ...]]] = defaultdict(dict)
        """By arm and text."""
        self._pairings: dict[str, list[Pairing | Unknown | None]] = {}

    def value(self, node: Node, arm: str, seed: int) -> Value:
        return self.values(node, arm)[self.seeds.index(seed)]

    def values(self, node: Node, arm: str) -> tuple[Value, ...]:
        """One for each seed."""
        if node.op == "number":
            return (node.value,) * len(self.seeds)
        if node.op == SEED:
            return tuple(self.seeds)
        known = self._known[arm]
        if (found := known.get(node.text)) is None:
            found = known[node.text] = tuple(self._work_out(node, arm))
        return found

    def _work_out(self, node: Node, arm: str) -> Iterable[Value]:
        op = node.op
        if op == "name":
            if definition := self.names.definition(node):
                return self.values(definition, arm)
            (read,) = self.names.direct_reads(node)
            return metric_of(self.lookup(arm, node.owner, node.step), read)
        if op in PAIRED:
            return self._paired(node, arm)
        operands: list[Sequence[Any]] = [self.values(arg, arm) for arg in node.args]
        if op in OVER_SEEDS:
            return [self._over_seeds(op, operands[0], arm)] * len(self.seeds)
        if op == BEATS:
            assert self.beats
            return [one if isinstance(one, Unknown) else self.beats(node, arm, one) for one in operands[0]]
        has_unknown = Unknown in map(type, chain(*operands))
        found = map(_with_unknowns(op) if has_unknown else OPERATIONS[op], *operands)
        return found if op in _TRUTHS else map(_bounded, found)

    def _paired(self, node: Node, arm: str) -> list[Value]:
        # One look at the rows gives both the wins and the losses.
        name, which = f"wins{node.text.removeprefix(node.op)} of {arm}", PAIRED.index(node.op)
        if (by_seed := self._pairings.get(name)) is None:
            by_seed = self._pairings[name] = list(self._wins_and_losses(node, arm, name))
        values: list[Value] = []
        for counts in by_seed:
            if counts is None or isinstance(counts, str):
                counts = Unknown(because("no_hits", value=node.text))
            values.append(counts if isinstance(counts, Unknown) else int(counts[which]))
        return values

    def _wins_and_losses(self, node: Node, arm: str, name: str) -> Iterator[Pairing | Unknown | None]:
        first, second = self.names.direct_reads(node)
        sides: list[Any] = [self.lookup(arm, read.owner, read.step) for read in (first, second)]
        for seed, ours, theirs in zip(self.seeds, *sides, strict=True):
            yield first_unknown((ours, theirs)) or self.pairings.get(
                f"{name} on seed {seed}",
                RowReader.wins,
                Side(ours, first.metric),
                Side(theirs, second.metric),
                node.subset,
            )

    def _over_seeds(self, op: str, values: Sequence[Any], arm: str) -> Value:
        # A repeated run can only widen a spread or fail `all_seeds`, so there it does no harm.
        if self.counted and op in ("mean", "any_seed"):
            values = self.counted(arm, values)
        if op in QUANTIFIERS:
            settles = op == "any_seed"
            return (
                settles if any(value is settles for value in values) else first_unknown(values) or not settles
            )
        if unknown := first_unknown(values):
            return unknown
        if op == "spread":
            spread: Value = _bounded(max(values) - min(values))
            return spread
        total = 0
        for value in values:
            total = _bounded(total + value)
            if isinstance(total, Unknown):
                return total
        return Fraction(total, len(values))
