"""What a rule reads, directly and through `let` and `noise`."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from keepgate.sheet.syntax import OVER_SEEDS, PAIRED, Node, reference

START = "start"
SEED = "seed"
ROWS = "rows"
"""On a subset, Keepgate counts these itself."""

THIS_SEED = Node(SEED, SEED, name=SEED)
"""What the name `seed` stands for, unless a metric or a `let` has that name."""


class Read(NamedTuple):
    """A metric (`op` is "name"), the seed, one side of a pairing, or a look across seeds.

    With no `owner` it is the run's own. A side with no `metric` is of the main results by row.
    """

    op: str
    owner: str = ""
    metric: str = ""
    subset: str = ""
    step: int | None = None

    def __str__(self) -> str:
        text = reference(self.owner, self.metric, self.subset, self.step)
        return f"{self.op}({text or '…'})" if self.op in (*PAIRED, *OVER_SEEDS) else text


class Names:
    """A sheet's named values. They must hold no cycle, which staging has seen to."""

    def __init__(self, values: Mapping[str, Node], owners: Collection[str] = (), paired: str = "") -> None:
        """`owners` are the arms and baselines, and `paired` the metric that `wins` compares by default."""
        self.paired = paired
        self.values = values
        self.owners = owners
        self._reads: dict[Node, frozenset[Read]] = {}

    def definition(self, node: Node) -> Node | None:
        """What a bare name stands for, unless it is a metric."""
        return self.values.get(node.name) if node.op == "name" and not node.owner else None

    def resolved(self, node: Node) -> Node:
        while definition := self.definition(node):
            node = definition
        return node

    def direct_reads(self, node: Node) -> tuple[Read, ...]:
        """What the node itself reads, leaving out its operands. A pairing reads its two sides, in order."""
        if node.op not in PAIRED:
            is_read = node.op in ("name", SEED, *OVER_SEEDS)
            return (Read(node.op, node.owner, node.name, node.subset, node.step),) if is_read else ()
        sides = [Read(node.op, subset=node.subset, step=node.step)]
        for side in node.sides:
            is_owner = not side.owner and side.name in self.owners
            owner, metric = (side.name, "") if is_owner else (side.owner, side.name)
            sides.append(
                Read(node.op, owner, metric, node.subset, node.step if side.step is None else side.step)
            )
        return tuple(sides[-2:])

    def reads(self, node: Node) -> frozenset[Read]:
        node = self.resolved(node)
        if node not in self._reads:
            self._reads[node] = frozenset(self.direct_reads(node)).union(*map(self.reads, node.args))
        return self._reads[node]

    def reads_seed(self, node: Node) -> bool:
        return any(read.op == SEED for read in self.reads(node))
