"""What a rule reads, directly and through `let` and `noise`."""

from collections.abc import Mapping
from typing import NamedTuple

from keepgate.rules.syntax import COMPARISONS, OVER_SEEDS, PAIRED, Node

BASELINES = ("unigram", "successor", "trigram")
BASELINE_METRICS = ("top1", "top8")
START = "start"
FLOAT_METRICS = ("float_top1", "export_gap")
# They say how much work was done, how fast or how the codes lie, and nothing of what the model predicts.
_NOT_SCORES = ("rows", "tokens_per_second", "cells", "codes", "candidates", "rivalless")


class Read(NamedTuple):
    """A metric (`op` is "name"), a pairing with `owner`, or a look across seeds."""

    op: str
    owner: str = ""
    metric: str = ""

    def __str__(self) -> str:
        if self.op == "name":
            return f"{self.owner}.{self.metric}" if self.owner else self.metric
        return f"{self.op}({self.owner or '…'})"


class Names:
    """A sheet's named values. They must hold no cycle, which staging has seen to."""

    def __init__(self, values: Mapping[str, Node]) -> None:
        self.values = values
        self._reads: dict[Node, frozenset[Read]] = {}
        self._on_export: dict[tuple[Node, bool, str], bool] = {}

    def definition(self, node: Node) -> Node | None:
        """What a bare name stands for, unless it is a metric."""
        return self.values.get(node.name) if node.op == "name" and not node.owner else None

    def resolved(self, node: Node) -> Node:
        while definition := self.definition(node):
            node = definition
        return node

    def reads(self, node: Node) -> frozenset[Read]:
        node = self.resolved(node)
        if node not in self._reads:
            own = [Read(node.op, node.owner, node.name)] if node.op in ("name", *PAIRED, *OVER_SEEDS) else []
            self._reads[node] = frozenset(own).union(*map(self.reads, node.args))
        return self._reads[node]

    def rests_on_export(self, node: Node, arm: str, holds: bool = True) -> bool:
        """Whether the rule can come out as `holds` only through a comparison of the arm's integer scores."""
        node = self.resolved(node)
        key = (node, holds, arm)
        if key not in self._on_export:
            if node.op in COMPARISONS:
                own = [read for read in self.reads(node) if read.op in PAIRED or read.owner in ("", arm)]
                scores = [read.metric for read in own if read.op not in OVER_SEEDS]
                found = any(metric not in _NOT_SCORES for metric in scores) and not self._is_float(node, arm)
            elif node.op == "not":
                found = self.rests_on_export(node.args[0], arm, not holds)
            else:
                both_needed = (node.op == "and") == holds
                sides = [self.rests_on_export(side, arm, holds) for side in node.args]
                found = any(sides) if both_needed else all(sides)
            self._on_export[key] = found
        return self._on_export[key]

    def _is_float(self, comparison: Node, arm: str) -> bool:
        """Whether a float score enters other than as a spread, which only sizes a noise band."""
        pending, seen = [comparison], set()
        while pending:
            node = self.resolved(pending.pop())
            if node.name in FLOAT_METRICS and node.owner in ("", arm):
                return True
            if node not in seen and node.op != "spread":
                seen.add(node)
                pending.extend(node.args)
        return False
