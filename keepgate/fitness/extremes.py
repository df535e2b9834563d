"""The scores of a model that is right on every row, and of one that is right on none."""

from collections.abc import Collection
from decimal import Decimal
from fractions import Fraction

from keepgate.fitness.bounds import Bounds, Linear
from keepgate.fitness.ranges import Ranges, rows_of
from keepgate.sheet.reads import ROWS, Read
from keepgate.sheet.syntax import PAIRED


def headline_metrics(ranges: Ranges) -> list[str]:
    """The arm's metrics that say how well it predicts: its main one, and those that the dataset knows."""
    facts = ranges.sheet.facts(ranges.arm)
    names = dict.fromkeys((facts.main, *ranges.sheet.terms.metrics))
    return [name for name in names if name in facts.metrics and facts.metrics[name].better]


def extreme(bounds: Bounds, reads: Collection[Read], perfect: bool) -> dict[Read, Linear]:
    ranges, facts = bounds.ranges, bounds.ranges.sheet.facts(bounds.ranges.arm)
    names = {*headline_metrics(ranges), *(name for name in facts.proxies if facts.metrics[name].better)}
    for chain in facts.orderings if perfect else ():
        if chain[0] in names and facts.metrics[chain[0]].better == "higher":
            names.update(name for name in chain if facts.metrics[name].max == facts.metrics[chain[0]].max)
    scores = {}
    for subset in {"", *(read.subset for read in reads)}:
        for name in names:
            metric = facts.metrics[name]
            limit = metric.max if perfect == (metric.better == "higher") else metric.min
            if isinstance(limit, Decimal) or limit == ROWS:
                value = (
                    Linear(Fraction(limit)) if isinstance(limit, Decimal) else bounds.metric(rows_of(subset))
                )
                scores[Read("name", "", name, subset)] = value
    paired = ranges.sheet.names.paired
    for read in map(ranges.normal, reads):
        theirs = Read("name", read.owner, paired, read.subset, read.step)
        if read.op in PAIRED and read.owner and not read.metric and ranges.facts(theirs).max == ROWS:
            rows, right = bounds.metric(rows_of(read.subset)), bounds.metric(theirs)
            wins, losses = (rows.plus(right, -1), Linear()) if perfect else (Linear(), right)
            scores |= {read._replace(op="wins"): wins, read._replace(op="losses"): losses}
    return scores
