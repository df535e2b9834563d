"""Proving what rules can and cannot come to, over every result that the ranges allow.

A value is a linear form over metrics, so `score - score` is exactly 0. What is not linear becomes a
symbol of its own, with bounds. Every answer of "cannot" is a proof; "can" means only that none was found.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from keepgate.fitness.ranges import THE_SEED, Range, Ranges, rows_of
from keepgate.numbers import Exact
from keepgate.rules.evaluate import OPERATIONS, ceil_sqrt
from keepgate.sheet.reads import SEED, Read
from keepgate.sheet.syntax import BEATS, COMPARISONS, OVER_SEEDS, PAIRED, QUANTIFIERS, Node

Symbol = Read | str
"""A metric, or the text of a value that is not linear in the metrics."""

_MOST_CASES = 48
_MOST_RULINGS = 2000
_MOST_SYMBOLS = 64


@dataclass(frozen=True, slots=True)
class Linear:
    constant: Exact = 0
    terms: Mapping[Symbol, Exact] = field(default_factory=dict)

    def plus(self, other: "Linear", times: Exact = 1) -> "Linear":
        if not other.terms:
            return Linear(self.constant + times * other.constant, self.terms)
        terms = dict(self.terms)
        for symbol, weight in other.terms.items():
            terms[symbol] = terms.get(symbol, 0) + times * weight
        return Linear(self.constant + times * other.constant, {key: w for key, w in terms.items() if w})

    def times(self, factor: Exact) -> "Linear":
        terms = {symbol: factor * weight for symbol, weight in self.terms.items()} if factor else {}
        return Linear(factor * self.constant, terms)


class Possible(NamedTuple):
    """A rule that can be neither true nor false is always unknown."""

    true: bool
    false: bool


class Unbounded(Exception):
    """Nothing can be said of the value."""


class Undefined(Exception):
    """The value is unknown whatever the results."""


class Bounds:
    """One seed of one arm. `assumed` narrows metrics on every seed, and `case` on this seed alone."""

    def __init__(
        self,
        ranges: Ranges,
        assumed: Mapping[Read, Linear] | None = None,
        case: Mapping[Read, Range] | None = None,
        seeds_agree: bool = False,
    ) -> None:
        self.seeds_agree = seeds_agree
        self.ranges = ranges
        self.assumed = assumed or {}
        self.case = case or {}
        self.names = ranges.sheet.names
        self.cut: tuple[Read, int] | None = None
        """Where to split a metric's range so that a comparison that was left open comes nearer to settled."""
        self._opaque: dict[str, Range] = {}
        self._forms: dict[Node, Linear | type[Exception]] = {}
        self._possible: dict[Node, Possible] = {}
        self._spans: dict[tuple[tuple[Symbol, Exact], ...], Range] = {}
        self._any_seed = Bounds(ranges, assumed) if case else self

    def possible(self, node: Node) -> Possible:
        node = self.names.resolved(node)
        if node not in self._possible:
            self._possible[node] = self._compare(node) if node.op in COMPARISONS else self._logic(node)
        return self._possible[node]

    def form(self, node: Node) -> Linear:
        node = self.names.resolved(node)
        if node not in self._forms:
            try:
                self._forms[node] = self._form(node)
            except (Unbounded, Undefined) as reason:
                self._forms[node] = type(reason)
        form = self._forms[node]
        if isinstance(form, Linear):
            return form
        raise form

    def metric(self, read: Read) -> Linear:
        read = self.ranges.normal(read) if read.op == "name" else read
        if read.op == "name" and (parts := self.ranges.facts(read).sum_of):
            total = Linear()
            for name, weight in parts.items():
                total = total.plus(self.metric(read._replace(metric=name)), weight)
            return total
        if read in self.assumed:
            return self.assumed[read]
        low, high = self._range(read)
        return Linear(low) if low == high else Linear(0, {read: 1})

    def span(self, form: Linear) -> Range:
        if not form.terms:
            return Range(form.constant, form.constant)
        # A rule's comparisons often differ only in their constants.
        terms = tuple(form.terms.items())
        if terms not in self._spans:
            varying = Linear(0, form.terms)
            self._spans[terms] = Range(self._least(varying), -self._least(varying.times(-1)))
        low, high = self._spans[terms]
        return Range(form.constant + low, form.constant + high)

    def _range(self, symbol: Symbol) -> Range:
        if isinstance(symbol, str):
            return self._opaque[symbol]
        return self.case.get(symbol) or self.ranges.of(symbol)

    def _least(self, form: Linear) -> Exact:
        """The best of several lower bounds: each symbol alone, and counts of rows in their known order."""
        subsets = {key.subset for key in form.terms if isinstance(key, Read) and key.subset}
        orders: list[Callable[[Read], tuple[Read, ...]]] = [
            self.ranges.by_ordering,
            *(partial(self.ranges.by_subset, subset=name) for name in subsets),
        ]
        return max(self._least_apart(form), *(self._least_in_order(form, order) for order in orders))

    def _least_in_order(self, form: Linear, order: Callable[[Read], tuple[Read, ...]]) -> Exact:
        chains = {order(key) for key in form.terms if isinstance(key, Read)} - {()}
        ordered = {read for chain in chains for read in chain}
        rest = Linear(
            form.constant, {key: weight for key, weight in form.terms.items() if key not in ordered}
        )
        for chain in chains:
            # The extremes are where the last few counts are all the rows, and those before them are none.
            weights = [form.terms.get(read, 0) for read in chain]
            per_row = min(sum(weights[first:]) for first in range(len(chain) + 1))
            rest = rest.plus(self.metric(rows_of(chain[-1].subset)), per_row)
        return self._least_apart(rest)

    def _least_apart(self, form: Linear) -> Exact:
        return form.constant + sum(
            weight * self._range(key)[weight < 0] for key, weight in form.terms.items()
        )

    def _logic(self, node: Node) -> Possible:
        if node.op == BEATS:
            return self._test(node)
        if node.op in QUANTIFIERS:
            seeds = self if self.ranges.sheet.seed_count == 1 else self._any_seed
            return seeds.possible(node.args[0])
        true, false = zip(*map(self.possible, node.args), strict=True)
        if node.op == "not":
            return Possible(false[0], true[0])
        return Possible(all(true), any(false)) if node.op == "and" else Possible(any(true), all(false))

    def _test(self, node: Node) -> Possible:
        """An interval lies about the mean lead, so it cannot clear a margin that no lead does."""
        ours, theirs = self.names.direct_reads(node)
        seeds = self._any_seed
        try:
            margin = self.span(self.form(node.args[0]))
        except Unbounded:
            return Possible(True, True)
        except Undefined:
            return Possible(False, False)
        lead = seeds.metric(ours).plus(seeds.metric(theirs), -1)
        low, high = seeds.span(lead.times(-1 if self.ranges.facts(ours).better == "lower" else 1))
        # An interval may reach below every possible lead, but a margin there asks nothing of the arm.
        return Possible(high > margin.low, low <= margin.high)

    def _compare(self, node: Node) -> Possible:
        try:
            gap = self.form(node.args[0]).plus(self.form(node.args[1]), -1)
        except Unbounded:
            return Possible(True, True)
        except Undefined:
            return Possible(False, False)
        low, high = self.span(gap)
        samples = [low, high, 0] if low < 0 < high else [low, high]
        results = {OPERATIONS[node.op](sample, 0) for sample in samples}
        if len(results) > 1 and len(gap.terms) == 1 and not self.cut:
            ((symbol, weight),) = gap.terms.items()
            if isinstance(symbol, Read) and self.ranges.is_whole(symbol):
                root = math.floor(Fraction(-gap.constant, weight))
                self.cut = (symbol, min(root, math.floor(self._range(symbol).high) - 1))
        return Possible(True in results, False in results)

    def _form(self, node: Node) -> Linear:
        if node.op == "number":
            return Linear(node.value)
        if node.op == SEED:
            return self.metric(THE_SEED)
        if node.op in PAIRED:
            return self._paired(node)
        if node.op == "name":
            return self.metric(*self.names.direct_reads(node))
        if node.op in OVER_SEEDS:
            return self._over_seeds(node)
        forms = [self.form(arg) for arg in node.args]
        left, right = forms[0], forms[-1]
        if node.op in ("+", "-"):
            total = left.plus(right, 1 if node.op == "+" else -1)
            return total if len(total.terms) <= _MOST_SYMBOLS else self._symbol(node, self.span(total))
        if node.op == "negate":
            return left.times(-1)
        if node.op == "*" and not (left.terms and right.terms):
            return left.times(right.constant) if left.terms else right.times(left.constant)
        if node.op == "/" and not right.terms:
            if not right.constant:
                raise Undefined
            return left.times(1 / Fraction(right.constant))
        return self._symbol(node, _image(node.op, [self.span(form) for form in forms]))

    def _paired(self, node: Node) -> Linear:
        first, second = map(self.ranges.normal, self.names.direct_reads(node))
        own = Read(node.op, subset=node.subset)
        if first == second:
            return Linear()
        if first == own:
            return self.metric(second)
        if second == own:
            return self.metric(first._replace(op=PAIRED[node.op == PAIRED[0]]))
        return self._symbol(node, Range(0, self.ranges.of(rows_of(node.subset)).high))

    def _over_seeds(self, node: Node) -> Linear:
        form = self._any_seed.form(node.args[0])
        is_fixed = all(isinstance(key, Read) and self.ranges.is_fixed(key) for key in form.terms)
        if self.ranges.sheet.seed_count == 1 or self.seeds_agree or is_fixed:
            return self.form(node.args[0]) if node.op == "mean" else Linear()
        low, high = self._any_seed.span(form)
        return self._symbol(node, Range(low, high) if node.op == "mean" else Range(0, high - low))

    def _symbol(self, node: Node, span: Range) -> Linear:
        if span.low == span.high:
            return Linear(span.low)
        self._opaque[node.text] = span
        return Linear(0, {node.text: 1})


def _image(op: str, spans: Sequence[Range]) -> Range:
    """Bounds on an operation that is not linear."""
    (low, high), other = spans[0], spans[-1]
    if op == "/" and other.low <= 0 <= other.high:
        raise Unbounded
    if op in ("*", "/"):
        corners = [OPERATIONS[op](left, right) for left in (low, high) for right in other]
        return Range(min(corners), max(corners))
    if op == "abs":
        return Range(max(0, low, -high), max(-low, high))
    if op == "ceil_sqrt":
        if high < 0:
            raise Undefined
        return Range(ceil_sqrt(low), ceil_sqrt(high))
    lows, highs = zip(*spans, strict=True)
    return Range(OPERATIONS[op](*lows), OPERATIONS[op](*highs))


def can_be(
    wanted: bool, rules: Iterable[Node], ranges: Ranges, assumed: Mapping[Read, Linear] | None = None
) -> bool:
    """Whether the rules can all hold (or, for False, whether one can fail). False only with a proof."""
    together = tuple(rules)
    if assumed:
        return _on_the_seeds(wanted, together, ranges, assumed)
    if (wanted, together) not in ranges.answers:
        ranges.answers[wanted, together] = _on_the_seeds(wanted, together, ranges, None)
    return ranges.answers[wanted, together]


def _on_the_seeds(
    wanted: bool, together: Sequence[Node], ranges: Ranges, assumed: Mapping[Read, Linear] | None
) -> bool:
    seeds = ranges.sheet.seeds
    if not isinstance(seeds, tuple) or not any(map(ranges.sheet.names.reads_seed, together)):
        return _can_be(wanted, together, ranges, assumed, {})
    on_each = (_can_be(wanted, together, ranges, assumed, {THE_SEED: Range(seed, seed)}) for seed in seeds)
    return all(on_each) if wanted else any(on_each)


def _can_be(
    wanted: bool,
    together: Sequence[Node],
    ranges: Ranges,
    assumed: Mapping[Read, Linear] | None,
    case: Mapping[Read, Range],
) -> bool:
    cases = [case]
    for _ in range(min(_MOST_CASES, 1 + _MOST_RULINGS // (len(together) + 1))):
        bounds = Bounds(ranges, assumed, cases.pop())
        found = [bounds.possible(rule) for rule in together]
        true, false = all(one.true for one in found), any(one.false for one in found)
        if true if wanted else false:
            if not (true and false and bounds.cut):
                return True
            read, point = bounds.cut
            low, high = bounds.case.get(read) or ranges.of(read)
            cases += [{**bounds.case, read: part} for part in (Range(low, point), Range(point + 1, high))]
        if not cases:
            return False
    return True
