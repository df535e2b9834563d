"""What staging asks of rules: known names, the right kind of value, a bounded size, data that will exist."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from keepgate.rules.reads import BASELINE_METRICS, BASELINES, START, Names, Read
from keepgate.rules.syntax import (
    COMPARISONS,
    LOGIC,
    MAX_DEPTH,
    NAME,
    OVER_SEEDS,
    PAIRED,
    Node,
    RuleError,
    parse_rule,
    too_deep,
)
from keepgate.sheet.limits import MAX_RULE_LENGTH, MAX_TERMS, MAX_VALUE_BITS, RULE_TERMS
from keepgate.sheet.problems import brief, nearest
from keepgate.sheet.source import Item, Source
from keepgate_kernels.trainers import PANEL_METRICS, TIMED_METRICS

_METRIC_BITS = 64


class _Measure(NamedTuple):
    """A value's kind, and bounds on its depth and on the bits above and below its fraction bar."""

    is_truth: bool
    depth: int
    top: int = 1
    bottom: int = 0


class _AlreadyRefused(Exception):
    """The rule uses a named value that has its own complaint."""


class RuleChecker:
    def __init__(
        self,
        source: Source,
        metrics: Mapping[str, tuple[str, ...] | None],
        *,
        is_command: bool,
    ) -> None:
        """`metrics` has every arm; None stands for an arm whose trainer was refused."""
        self.source = source
        self.metrics = metrics
        self.is_command = is_command
        self._terms = 0
        self._every_metric = {metric for given in set(metrics.values()) for metric in given or ()}
        self._knows_metrics = None not in metrics.values()
        self._items = {**source.at("let").entries, "noise": source.at("noise")}
        self._values: dict[str, Node] = {}
        self._measures: dict[str, _Measure | None] = {}
        self._open: list[str] = []
        self.names = Names(self._values)

    def named_values(self) -> dict[str, str]:
        """Check `let` and `noise`, and give the canonical text of those that pass."""
        for name, item in self.source.at("let").entries.items():
            if not re.fullmatch(NAME, name) or name in LOGIC:
                self.source.complain(item, "a rule could not read this name", "use letters, digits and `_`")
            elif name == "noise" or name in self._every_metric:
                self.source.complain(item, f"`{name}` already has a meaning in rules", "choose another name")
        for name in self._items:
            self._named(name, 0)
        if (noise := self._measures["noise"]) and noise.is_truth:
            self.source.complain(
                self._items["noise"], "the noise band must be a number", "write it like `24`"
            )
            self._measures["noise"] = None
        return {name: node.text for name, node in self._values.items()}

    def rule(self, item: Item, section: str, arms: Collection[str], times: int) -> str:
        """Check a rule that is worked out `times` over for each of these arms; give its canonical text."""
        node, measure = self._checked(item, 0)
        if not node or not measure:
            return ""
        self.count(item, (node.terms + RULE_TERMS) * len(arms) * times)
        if not measure.is_truth:
            self.source.complain(item, "this is a number, not true or false", "compare it, as in `… >= 100`")
        trainers = {self.metrics[arm]: arm for arm in arms}
        for read in sorted(self.names.reads(node)):
            if complaint := self._unavailable(read, section, trainers):
                self.source.complain(item, *complaint)
        return node.text

    def count(self, item: Item, terms: int) -> None:
        self._terms += terms
        if self._terms > MAX_TERMS:
            message = f"the rules have more than {MAX_TERMS:,} terms over all runs and checkpoints"
            self.source.complain(item, message, "use fewer rules, runs or checkpoints")
            self.source.raise_problems()

    def _unavailable(
        self, read: Read, section: str, trainers: Mapping[tuple[str, ...] | None, str]
    ) -> tuple[str, str] | None:
        through = "; it may come in through `noise` or `let`"
        if section == "stops" and (read.op in OVER_SEEDS or read.owner in self.metrics):
            return f"a stop rule cannot read `{read}`", f"it sees only its own run and the baselines{through}"
        if read.op != "name" or read.owner in BASELINES:
            return None
        is_scored = self.is_command or read.metric in PANEL_METRICS
        if section == "fresh" and (read.owner == START or not is_scored):
            metrics = "the metrics" if self.is_command else ", ".join(PANEL_METRICS)
            gives = f"it gives {metrics} of the final models"
            return f"a fresh slice does not give `{read}`", gives + through
        is_timed = not self.is_command and read.metric in TIMED_METRICS
        if is_timed and (section == "stops" or read.owner == START):
            return f"`{read.metric}` is measured only at the last checkpoint", "read it there"
        if read.owner in ("", START):
            for given, arm in trainers.items():
                if given is not None and read.metric not in given:
                    return f"arm {arm} has no `{read.metric}`", "use it in a bar limited to the arms that do"
        return None

    def _checked(self, item: Item, depth: int) -> tuple[Node | None, _Measure | None]:
        if not isinstance(item.value, str) or item.blank:
            return None, None
        try:
            if len(item.value) > MAX_RULE_LENGTH:
                raise RuleError(f"the rule is over {MAX_RULE_LENGTH:,} characters", "name its parts in `let`")
            # What is checked is what will be stored and read back.
            node = parse_rule(parse_rule(item.text).text)
            known = [self._is_known(item, leaf) for leaf in _leaves(node)]
            return node, self._measure(node, depth) if all(known) else None
        except RuleError as error:
            self.source.complain(item, error.message, error.suggestion)
        except _AlreadyRefused:
            pass
        return None, None

    def _is_known(self, item: Item, leaf: Node) -> bool:
        others = (*BASELINES, START) if leaf.op == "name" else BASELINES
        if leaf.owner and leaf.owner not in self.metrics and leaf.owner not in others:
            owners = [*self.metrics, *others]
            odd = [
                arm for arm in self.metrics if not arm.isidentifier() and leaf.owner in re.split("[.-]", arm)
            ]
            suggestion = (
                f"rename arm `{odd[0]}` with letters, digits and `_`" if odd else nearest(leaf.owner, owners)
            )
            self.source.complain(item, f"`{brief(leaf.owner)}` is not an arm or a baseline", suggestion)
            return False
        known: Collection[str] | None = self._every_metric if self._knows_metrics else None
        if leaf.owner in BASELINES:
            known = BASELINE_METRICS
        elif leaf.owner in self.metrics:
            known = self.metrics[leaf.owner]
        if leaf.op in PAIRED or known is None or leaf.name in known:
            return True
        if not leaf.owner and leaf.name in self._items:
            return True
        suggestion = nearest(leaf.name, sorted(known) if leaf.owner else [*sorted(known), *self._items])
        if not leaf.owner and leaf.name in (*self.metrics, *BASELINES, START):
            suggestion = f"name one of its metrics, as in `{leaf.name}.top1`"
        self.source.complain(item, f"unknown name `{brief(leaf.text)}`", suggestion)
        return False

    def _named(self, name: str, depth: int) -> _Measure | None:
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

    def _measure(self, node: Node, depth: int) -> _Measure:
        if depth > MAX_DEPTH:
            raise too_deep()
        if node.op == "number":
            return _Measure(
                False, 1, node.value.numerator.bit_length(), (node.value.denominator - 1).bit_length()
            )
        if node.op == "name" and not node.owner and node.name in self._items:
            named = self._named(node.name, depth + 1)
            if named is None:
                raise _AlreadyRefused
            measure = named._replace(depth=named.depth + 1)
        elif not node.args:
            return _Measure(False, 1, _METRIC_BITS)
        else:
            measure = _combined(node, [self._measure(arg, depth + 1) for arg in node.args])
        if measure.depth > MAX_DEPTH:
            raise too_deep()
        if measure.top + measure.bottom > MAX_VALUE_BITS:
            raise RuleError(f"its numbers could grow past {MAX_VALUE_BITS:,} bits", "multiply fewer values")
        return measure


def _leaves(node: Node) -> list[Node]:
    return [node] if node.op in ("name", *PAIRED) else [leaf for arg in node.args for leaf in _leaves(arg)]


def _combined(node: Node, args: list[_Measure]) -> _Measure:
    for arg, measure in zip(node.args, args, strict=True):
        if node.op in LOGIC and not measure.is_truth:
            raise RuleError(
                f"`{node.op}` needs true or false, but `{brief(arg.text)}` is a number", "compare it"
            )
        if node.op not in LOGIC and measure.is_truth:
            raise RuleError(
                f"`{brief(arg.text)}` is true or false, not a number", "join it with `and` or `or`"
            )
    depth = 1 + max(arg.depth for arg in args)
    if node.op in (*LOGIC, *COMPARISONS):
        return _Measure(True, depth)
    left, right = args[0], args[-1]
    if node.op == "*":
        return _Measure(False, depth, left.top + right.top, left.bottom + right.bottom)
    if node.op == "/":
        return _Measure(False, depth, left.top + right.bottom, left.bottom + right.top)
    if node.op in ("+", "-", *OVER_SEEDS):
        top = max(left.top + right.bottom, right.top + left.bottom) + 1
        return _Measure(False, depth, top, left.bottom + right.bottom)
    bottom = 0 if node.op in ("ceil", "floor", "ceil_sqrt") else max(arg.bottom for arg in args)
    return _Measure(False, depth, max(arg.top for arg in args), bottom)
