"""Which of a sheet's metrics matter most, and a run's metrics as the database sees them."""

import re
from collections.abc import Collection

from sqlalchemy import ColumnElement, Float, Text, cast, func

from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import SECTIONS, RuleGroup
from keepgate_service.models import Run

# Numbers are stored with no exponent. Cut to this length they fit a float, as PostgreSQL insists.
LONGEST_NUMBER = 300


def metric_text(name: str) -> ColumnElement[str]:
    """A run's value of this metric, or NULL. No metric's name has a quote, which would end SQLite's path."""
    return cast(Run.metrics[re.sub(r'["\\]', "`", name)].as_string(), Text)


def metric_number(name: str) -> ColumnElement[float]:
    """NULL where the run lacks the metric, or its value is not finite."""
    # A sort works this out for every run, so it reads the JSON only once.
    text: ColumnElement[str] = func.substr(metric_text(name), 1, LONGEST_NUMBER)
    for word in ("NaN", "Infinity", "-Infinity"):
        text = func.nullif(text, word)
    return cast(text, Float)


def mean_of(name: str) -> ColumnElement[float]:
    """Over a group of runs. PostgreSQL's `avg` also sums the squares, which can overflow."""
    return func.sum(metric_number(name)) / func.count()


def metrics_read(sheet: Sheet, arm: str) -> list[str]:
    """The metrics that the arm's rules read: those of its bars first, and among them the main one."""
    facts = sheet.facts(arm)
    groups: tuple[RuleGroup, ...] = ("bars", *SECTIONS, "outcomes")
    sections = [{read.metric for read in sheet.reads(arm, group)} for group in groups]
    # The number of rows is read only to turn a count into a share.
    known = [name for name in (facts.main, *facts.metrics) if facts.metrics[name].min != "rows"]
    read = [name for section in sections for name in known if name in section]
    return list(dict.fromkeys([facts.main, *read] if sheet.arm(arm).control or not read else read))


def metrics_in_order(sheet: Sheet, arms: Collection[str]) -> list[str]:
    """All that these arms report: what rules read, the main one and its kin, other scores, the rest."""
    read = [name for arm in arms for name in metrics_read(sheet, arm)]
    declared = {name: metric for arm in arms for name, metric in sheet.facts(arm).metrics.items()}
    akin = [
        name
        for arm in arms
        for chain in sheet.facts(arm).orderings
        if sheet.facts(arm).main in chain
        for name in chain
    ]
    rest = sorted(declared, key=lambda name: (declared[name].role != "score", declared[name].better is None))
    return list(dict.fromkeys([*read, *(sheet.facts(arm).main for arm in arms), *akin, *rest]))
