"""What a rule reads, directly and through `let` and `noise`."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from keepgate.sheet.facts import DatasetTerms, TrainerFacts
from keepgate.sheet.syntax import BEATS, OVER_SEEDS, PAIRED, Node, parse_rule, reference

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

    def of(self, owner: str) -> "Read":
        return Read(self.op, owner, self.metric, self.subset, self.step)

    def __str__(self) -> str:
        text = reference(self.owner, self.metric, self.subset, self.step)
        return f"{self.op}({text or '…'})" if self.op in (*PAIRED, *OVER_SEEDS) else text


def stored_name(metric: str, subset: str) -> str:
    """The key of a metric on a subset, or on all rows, among a run's scores."""
    return f"{metric}[{subset}]" if subset else metric


def main_metrics(trainers: Collection[TrainerFacts], terms: DatasetTerms) -> dict[str, str]:
    """What is compared by default: under "" with an arm, and under its name with a baseline.

    That is the trainers' main metric, or the dataset's if theirs differ. Against a baseline that lacks it,
    it is the first of the baseline's that the trainers have.
    """
    mains = {facts.main for facts in trainers}
    found = {"": mains.pop() if len(mains) == 1 else terms.main}
    for name, metrics in terms.baselines.items():
        shared = (metric for metric in metrics if all(metric in facts.metrics for facts in trainers))
        found[name] = found[""] if found[""] in metrics else next(shared, found[""])
    return found


class Names:
    """A sheet's named values. They must hold no cycle, which staging has seen to."""

    def __init__(
        self,
        values: Mapping[str, Node],
        owners: Collection[str] = (),
        paired: str = "",
        mains: Mapping[str, str] | None = None,
    ) -> None:
        """`owners` are the arms and baselines. By default `wins` reads `paired`, and `beats` `mains`."""
        self._mains = mains or {"": ""}
        self.paired = paired
        self.values = values
        self.owners = owners
        self._tests: dict[Node, tuple[Node, ...]] = {}
        self._direct_reads: dict[Node, tuple[Read, ...]] = {}
        self._reads: dict[Node, frozenset[Read]] = {}

    def definition(self, node: Node) -> Node | None:
        """What a bare name stands for, unless it is a metric."""
        return self.values.get(node.name) if node.is_bare_name else None

    def resolved(self, node: Node) -> Node:
        while definition := self.definition(node):
            node = definition
        return node

    def direct_reads(self, node: Node) -> tuple[Read, ...]:
        """What the node itself reads, leaving out its operands. A pairing reads its two sides, in order."""
        if node not in self._direct_reads:
            self._direct_reads[node] = self._read_by(node)
        return self._direct_reads[node]

    def _read_by(self, node: Node) -> tuple[Read, ...]:
        if node.op == BEATS:
            theirs = self.tested(node)
            # Against a baseline, which has no steps, the step is only the arm's.
            is_baseline = theirs.owner in self._mains
            return theirs.of(""), theirs._replace(step=None) if is_baseline else theirs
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

    def main(self, control: str) -> str:
        return self._mains.get(control, self._mains[""])

    def tested(self, test: Node) -> Read:
        """The control's metric that a `beats` compares with the arm's own."""
        return Read("name", test.owner, test.name or self.main(test.owner), test.subset, test.step)

    def reads(self, node: Node) -> frozenset[Read]:
        node = self.resolved(node)
        if node not in self._reads:
            self._reads[node] = frozenset(self.direct_reads(node)).union(*map(self.reads, node.args))
        return self._reads[node]

    def tests(self, node: Node) -> tuple[Node, ...]:
        """Every `beats` in the rule."""
        node = self.resolved(node)
        if node not in self._tests:
            inner = (test for arg in node.args for test in self.tests(arg))
            self._tests[node] = (node,) if node.op == BEATS else tuple(dict.fromkeys(inner))
        return self._tests[node]

    def reads_seed(self, node: Node) -> bool:
        return any(read.op == SEED for read in self.reads(node))


@lru_cache(maxsize=32)
def shared_names(
    named: tuple[tuple[str, str], ...],
    reports_seed: bool,
    owners: frozenset[str],
    paired: str,
    mains: tuple[tuple[str, str], ...],
    _rules: tuple[Node, ...],
) -> Names:
    """Sheets with the same rules share what is worked out of them."""
    values = {name: parse_rule(rule) for name, rule in named}
    if not reports_seed:
        values.setdefault(SEED, THIS_SEED)
    return Names(values, owners, paired, dict(mains))
