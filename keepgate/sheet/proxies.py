"""A trainer may score a stand-in for its model, such as a float table. No KEEP rests on such scores alone."""

from functools import cache

from keepgate.sheet.model import Sheet
from keepgate.sheet.reads import SEED
from keepgate.sheet.syntax import BEATS, COMPARISONS, OVER_SEEDS, Node


def reads_proxies(sheet: Sheet, arm: str) -> bool:
    """Whether a proxy score, its own or another arm's, enters the arm's bars."""
    proxies = frozenset[str]().union(*(facts.proxies for facts in sheet.trainers.values()))
    return bool(proxies) and any(read.metric in proxies for read in sheet.reads(arm, "bars"))


def bars_on_model(sheet: Sheet, arm: str) -> dict[str, Node]:
    """The arm's bars that proxy scores alone cannot meet."""

    @cache
    def rests_on_model(node: Node, holds: bool) -> bool:
        """Whether the rule can come out as `holds` only through a comparison of the stored model's scores."""
        node = sheet.names.resolved(node)
        if node.op in (*COMPARISONS, BEATS) or not node.args:
            return _reads_a_score(sheet, arm, node) and not _reads_a_proxy(sheet, arm, node)
        if node.op == "not":
            return rests_on_model(node.args[0], not holds)
        both_needed = (node.op == "and") == holds
        sides = [rests_on_model(side, holds) for side in node.args]
        return any(sides) if both_needed else all(sides)

    return {name: rule for name, rule in sheet.rules("bars", arm).items() if rests_on_model(rule, True)}


def _reads_a_score(sheet: Sheet, arm: str, comparison: Node) -> bool:
    metrics = sheet.facts(arm).metrics
    return any(
        read.metric not in metrics or metrics[read.metric].role != "other"
        for read in sheet.names.reads(comparison)
        if read.owner in ("", arm) and read.op not in (*OVER_SEEDS, SEED)
    )


def _reads_a_proxy(sheet: Sheet, arm: str, comparison: Node) -> bool:
    """Whether a proxy enters other than as a spread, which only sizes a noise band."""
    proxies = sheet.facts(arm).proxies
    pending, seen = [comparison], set()
    while pending:
        node = sheet.names.resolved(pending.pop())
        if any(read.metric in proxies and read.owner in ("", arm) for read in sheet.names.direct_reads(node)):
            return True
        if node not in seen and node.op != "spread":
            seen.add(node)
            pending.extend(node.args)
    return False
