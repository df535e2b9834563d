"""What staging asks of rules: known names, the right kind of value, a bounded size, data that will exist."""

import re
from collections import defaultdict
from collections.abc import Collection

from keepgate.sheet.grid import Grid
from keepgate.sheet.limits import MAX_RULE_LENGTH, MAX_TERMS, MAX_VALUE_BITS, RULE_TERMS
from keepgate.sheet.reads import SEED, THIS_SEED, Names
from keepgate.sheet.scope import Scope
from keepgate.sheet.sizes import METRIC_BITS, Measure, combined
from keepgate.sheet.source import Item, Source
from keepgate.sheet.syntax import BEATS, LOGIC, MAX_DEPTH, NAME, PAIRED, Node, RuleError, parse_rule, too_deep


class _AlreadyRefused(Exception):
    """The rule uses a named value that has its own complaint."""


class RuleChecker:
    def __init__(self, source: Source, scope: Scope, grid: Grid) -> None:
        self.source = source
        self.scope = scope
        self.grid = grid
        self.readers: dict[str, set[str]] = defaultdict(set)
        """By the name of an arm or baseline, the arms whose rules read it."""
        self._mixed = {
            name for name, copies in grid.copies.items() if name and len(scope.trainers(copies)) > 1
        }
        self._terms = 0
        self._items = {**source.at("let").entries, "noise": source.at("noise")}
        self._values: dict[str, Node] = {}
        self._measures: dict[str, Measure | None] = {}
        self._open: list[str] = []
        self.names = Names(self._values, scope.owners, mains=scope.mains)
        if SEED not in self._items and SEED not in scope.metrics:
            self._values[SEED], self._measures[SEED] = THIS_SEED, Measure(False, 1, METRIC_BITS)
        self._named_values = {*self._items, *self._values}

    def named_values(self) -> dict[str, str]:
        """Check `let` and `noise`, and give the canonical text of those that pass."""
        taken = self.scope.certain_metrics(item.text for item in self.source.at("controls").elements)
        for name, item in self.source.at("let").entries.items():
            if not re.fullmatch(NAME, name) or name in LOGIC:
                self.source.complain(item, "a rule could not read this name", "use letters, digits and `_`")
            elif name == "noise" or name in taken:
                self.source.complain(item, f"`{name}` already has a meaning in rules", "choose another name")
        for name in self._items:
            self._named(name, 0)
        if (noise := self._measures["noise"]) and noise.is_truth:
            self.source.complain(
                self._items["noise"], "the noise band must be a number", "write it like `24`"
            )
            self._measures["noise"] = None
        return {name: node.text for name, node in self._values.items() if node is not THIS_SEED}

    def rule(self, item: Item, section: str, arms: Collection[str], times: int) -> str:
        """Check a rule that is worked out `times` over for each of these arms; give its canonical text."""
        node, measure = self._checked(item, 0)
        if not node or not measure:
            return ""
        self.count(item, (node.terms + RULE_TERMS) * len(arms) * times)
        if not measure.is_truth:
            self.source.complain(item, "this is a number, not true or false", "compare it, as in `… >= 100`")
        trainers = self.scope.trainers(arms)
        reads, stands_for = self.names.reads(node), {}
        for owner in {read.owner for read in reads}:
            self.readers[owner].update(arms)
            stands_for[owner] = self._unlike_copies(owner, arms)
        for read in sorted((one.of(name) for one in reads for name in stands_for[one.owner]), key=str):
            complaint = self.scope.unavailable(read, section, trainers)
            if read.op in PAIRED:
                complaint = complaint or self.scope.unpairable(read, trainers)
            if complaint:
                self.source.complain(item, *complaint)
        for test in self.names.tests(node):
            if complaint := self.scope.untestable(self.names.tested(test), section, trainers):
                self.source.complain(item, *complaint)
        return node.text

    def owners_in(self, item: Item) -> set[str]:
        """The names of the arms and baselines that a rule reads."""
        node, measure = self._checked(item, 0)
        return {read.owner for read in self.names.reads(node)} if node and measure else set()

    def count(self, item: Item, terms: int) -> None:
        self._terms += terms
        if self._terms > MAX_TERMS:
            message = f"the rules have more than {MAX_TERMS:,} terms over all runs and checkpoints"
            self.source.complain(item, message, "use fewer rules, runs or checkpoints")
            self.source.raise_problems()

    def _unlike_copies(self, owner: str, arms: Collection[str]) -> Collection[str]:
        """The owner; or if its copies have different metrics, one of each kind that these arms read."""
        if owner not in self._mixed:
            return [owner]
        return self.scope.trainers(filter(None, self.grid.peers(arms, owner).values()))

    def _checked(self, item: Item, depth: int) -> tuple[Node | None, Measure | None]:
        if not isinstance(item.value, str) or item.blank:
            return None, None
        try:
            if len(item.value) > MAX_RULE_LENGTH:
                raise RuleError(f"the rule is over {MAX_RULE_LENGTH:,} characters", "name its parts in `let`")
            # What is checked is what will be stored and read back.
            node = parse_rule(parse_rule(item.text).text)
            known = [self._is_known(item, inner) for inner in _nodes(node)]
            return node, self._measure(node, depth) if all(known) else None
        except RuleError as error:
            self.source.complain(item, error.message, error.suggestion)
        except _AlreadyRefused:
            pass
        return None, None

    def _is_known(self, item: Item, node: Node) -> bool:
        complaints = [self.scope.unknown(read, self._named_values) for read in self.names.direct_reads(node)]
        if node.op == BEATS and node.name in self._named_values:
            complaints = [(f"`{node.name}` is not a metric", "name a metric, and then the margin")]
        if node.text == "noise" and self._items["noise"].blank:
            self.source.complain(self._items["noise"], "a rule reads it, but it is missing", "add `noise:`")
            return False
        for complaint in filter(None, complaints):
            self.source.complain(item, *complaint)
        return not any(complaints)

    def _named(self, name: str, depth: int) -> Measure | None:
        if name in self._open:
            circle = " → ".join([*self._open[self._open.index(name) :], name])
            raise RuleError(f"`{name}` is defined by itself ({circle})", "break the circle")
        if name not in self._measures:
            self._open.append(name)
            node, self._measures[name] = self._checked(self._items[name], depth)
            self._open.pop()
            if node and self._measures[name]:
                self._values[name] = node
        return self._measures[name]

    def _measure(self, node: Node, depth: int) -> Measure:
        if depth > MAX_DEPTH:
            raise too_deep()
        if node.op == "number":
            return Measure(
                False, 1, node.value.numerator.bit_length(), (node.value.denominator - 1).bit_length()
            )
        if node.is_bare_name and node.name in self._named_values:
            named = self._named(node.name, depth + 1)
            if named is None:
                raise _AlreadyRefused
            measure = named._replace(depth=named.depth + 1)
        elif not node.args:
            return Measure(False, 1, METRIC_BITS)
        else:
            measure = combined(node, [self._measure(arg, depth + 1) for arg in node.args])
        if measure.depth > MAX_DEPTH:
            raise too_deep()
        if measure.top + measure.bottom > MAX_VALUE_BITS:
            raise RuleError(f"its numbers could grow past {MAX_VALUE_BITS:,} bits", "multiply fewer values")
        return measure


def _nodes(node: Node) -> list[Node]:
    return [node, *(inner for arg in node.args for inner in _nodes(arg))]
