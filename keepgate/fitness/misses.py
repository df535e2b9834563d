"""Looking for possible results that miss the bars.

A rule that always holds can be padded with terms until no proof shows it. A result that misses it still
cannot be found, however the rule is written.
"""

import random
from collections.abc import Collection
from fractions import Fraction

from keepgate.fitness.bounds import Bounds, Linear, Possible, Symbol, Unbounded
from keepgate.fitness.ranges import THE_SEED, Range, Ranges, is_count
from keepgate.numbers import Exact, magnitude
from keepgate.sheet.reads import Read
from keepgate.sheet.syntax import BEATS, QUANTIFIERS, Node

_FEWEST_TRIES, _MOST_TRIES = 8, 128
_TERMS_TO_TRY = 20_000


def finds_a_miss(rules: Collection[Node], ranges: Ranges) -> bool:
    """Whether some made-up results, each possible, fail one of the rules. The same are tried every time."""
    terms = sum(node.terms for node in (*rules, *ranges.sheet.names.values.values()))
    chance = random.Random(0)
    for number in range(max(_FEWEST_TRIES, min(_MOST_TRIES, _TERMS_TO_TRY // (terms + 1)))):
        example = _Example(ranges, chance, is_worst=number == 0)
        if any(example.possible(rule).false for rule in rules):
            return True
    return False


class _Example(Bounds):
    """One seed's results, drawn as they are read. All the other seeds share a second such set."""

    def __init__(
        self, ranges: Ranges, chance: random.Random, *, is_worst: bool, first: "_Example | None" = None
    ) -> None:
        super().__init__(ranges)
        self._chance, self._is_worst = chance, is_worst
        self._drawn: dict[Read, Exact] = {}
        self._tests: dict[str, bool] = first._tests if first else {}
        self._numbers: list[Exact] = first._numbers if first else []
        self._first = first or self
        self._second = self
        if not first and ranges.sheet.seed_count > 1:
            self._second = _Example(ranges, chance, is_worst=is_worst, first=self)

    def _seeds(self) -> tuple["_Example", "_Example"]:
        return self._first, self._first._second

    def _range(self, symbol: Symbol) -> Range:
        if isinstance(symbol, str):
            return super()._range(symbol)
        drawn = self._first._drawn if self.ranges.is_fixed(symbol) else self._drawn
        if symbol not in drawn:
            drawn[symbol] = self._draw(symbol)
        return Range(drawn[symbol], drawn[symbol])

    def _draw(self, read: Read) -> Exact:
        seeds, chance = self.ranges.sheet.seeds, self._chance
        if read == THE_SEED and isinstance(seeds, tuple):
            return chance.choice(seeds)
        low, high = self.ranges.of(read)
        chain = self.ranges.by_ordering(read)
        for other in filter(self._drawn.__contains__, chain):
            if chain.index(other) < chain.index(read):
                low = max(low, self._drawn[other])
            else:
                high = min(high, self._drawn[other])
        if self._is_worst and not is_count(read):
            return low if (self.ranges.facts(read).better == "lower") == bool(read.owner) else high
        size = Fraction(chance.randrange(1, 1000), 100) * Fraction(10) ** chance.randint(-6, 12)
        between = low + (high - low) * Fraction(chance.random())
        value = chance.choice([low, high, between, between, size, -size, *self._numbers[-2:]])
        return max(low, min(high, round(value) if self.ranges.is_whole(read) else value))

    def _compare(self, node: Node) -> Possible:
        # A rule such as `score != 7` fails only on a number that it names.
        self._numbers += [arg.value for arg in node.args if arg.op == "number"]
        return super()._compare(node)

    def _logic(self, node: Node) -> Possible:
        if node.op == BEATS:
            found = Bounds(self.ranges).possible(node)
            if found.true and found.false:
                passes = self._tests.setdefault(node.text, not self._is_worst and self._chance.random() < 0.5)
                return Possible(passes, not passes)
            return found
        if node.op in QUANTIFIERS:
            true, false = zip(*(seed.possible(node.args[0]) for seed in self._seeds()), strict=True)
            is_any = node.op == "any_seed"
            return Possible(any(true), all(false)) if is_any else Possible(all(true), any(false))
        return super()._logic(node)

    def _over_seeds(self, node: Node) -> Linear:
        first, others = (seed.form(node.args[0]) for seed in self._seeds())
        if first.terms or others.terms:
            raise Unbounded
        if node.op == "spread":
            return Linear(magnitude(first.constant - others.constant))
        count = self.ranges.sheet.seed_count
        return Linear(Fraction(first.constant + (count - 1) * others.constant, count))
