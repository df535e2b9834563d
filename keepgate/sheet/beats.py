"""Where `beats` stands in a rule: which tests can make it hold, and whether it can hold without one."""

from fractions import Fraction

from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import Section
from keepgate.sheet.reads import ROWS, SEED, START
from keepgate.sheet.syntax import BEATS, PAIRED, Node
from keepgate.structs import Struct


class Tests(Struct):
    nodes: tuple[Node, ...] = ()
    """Those whose passing counts in the rule's favour."""
    chances: int = 0
    """Tests joined by `or` are each a chance to pass by luck. Those joined by `and` are one between them."""
    is_needed: bool = False
    """The rule cannot hold unless one of them passes."""


def level_of(sheet: Sheet) -> Fraction:
    """The chance of passing by luck that each test is allowed: an equal share of `alpha` (Bonferroni)."""
    arms = sheet.judged_arms
    chances = [tests_in(sheet, arm, "bars").chances for arm in sheet.sample_arms]
    top, bottom = sheet.alpha.as_integer_ratio()
    return Fraction(top, bottom * len(arms) * max(1, tests_in(sheet, arms[0], "fresh").chances, *chances))


def tests_in(sheet: Sheet, arm: str, *sections: Section) -> Tests:
    """Of an arm's rules in these sections, which must all hold."""
    if not sheet.has_tests:
        return Tests()
    rules = [rule for section in sections for rule in sheet.rules(section, arm).values()]
    known: dict[tuple[Node, bool], Tests] = {}

    def find(node: Node, wanted: bool) -> Tests:
        node = sheet.names.resolved(node)
        if node.op == BEATS:
            # With a negative margin an arm always beats itself, which tests nothing.
            is_test = sheet.other(arm, node.owner) != arm and not _follows_result(sheet, arm, node.args[0])
            return Tests((node,), 1, is_test) if wanted else Tests()
        if not sheet.names.tests(node):
            return Tests()
        if (node, wanted) not in known:
            parts = [find(arg, wanted != (node.op == "not")) for arg in node.args]
            known[node, wanted] = _joined(parts, all_needed=node.op != ("or" if wanted else "and"))
        return known[node, wanted]

    return _joined([find(rule, True) for rule in rules], all_needed=True)


def _follows_result(sheet: Sheet, arm: str, margin: Node) -> bool:
    """Whether a margin reads the arm's scores, outside `spread`, or the seed. It could cancel any lead."""
    node = sheet.names.resolved(margin)
    if node.op in ("name", *PAIRED):
        owners = (
            sheet.other(arm, read.owner) for read in sheet.names.direct_reads(node) if read.metric != ROWS
        )
        return any(owner in ("", START, arm) for owner in owners)
    return node.op == SEED or (
        node.op != "spread" and any(_follows_result(sheet, arm, one) for one in node.args)
    )


def _joined(parts: list[Tests], *, all_needed: bool) -> Tests:
    nodes = tuple({node.text: node for part in parts for node in part.nodes}.values())
    chances, needed = [part.chances for part in parts], [part.is_needed for part in parts]
    if all_needed:
        return Tests(nodes, max(chances, default=0), any(needed))
    return Tests(nodes, min(sum(chances), len(nodes)), all(needed))
