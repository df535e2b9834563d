"""A judgement's rules arranged for reading: a table for each rule, and the levels to draw on charts."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from keepgate.rules.by_seed import Result, RuleOnArm, by_rule_and_arm
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import RULE_GROUPS
from keepgate.wording import listed
from keepgate_service.dashboard.curves import Mark
from keepgate_service.dashboard.plots import Scale

_SECTION_ORDER = ("bars", "fresh", "outcomes", *RULE_GROUPS)
# A bar on one metric, as a stored fitness report words it. A name that is no identifier stands in backticks.
_ON_ONE_METRIC = re.compile(r"((?:`[^`]+`|[^ `])+) ([<>=]=?) ")


class RuleTable(NamedTuple):
    section: str
    name: str
    rule: str
    rows: list[Result]
    tally: dict[bool | None, int]
    """Over every arm and seed, shown or not; by arm, where no arm's seeds differ."""
    scale: Scale


def rule_tables(rules: Sequence[Result], arms: Collection[str], most_seeds: int) -> list[RuleTable]:
    """An arm with more than `most_seeds` seeds is shown by its worst."""
    grouped: dict[tuple[str, str], dict[str, RuleOnArm]] = defaultdict(dict)
    for rule in by_rule_and_arm(rules):
        grouped[rule.section, rule.name][rule.arm] = rule
    tables = []
    for (section, name), by_arm in grouped.items():
        if rows := [row for arm in arms if arm in by_arm for row in by_arm[arm].shown(most_seeds)]:
            per_arm = 1 if all(rule.is_alike for rule in by_arm.values()) else None
            results = [result["holds"] for rule in by_arm.values() for result in rule.results[:per_arm]]
            tally = {holds: results.count(holds) for holds in (True, False, None)}
            figures = [0, *(row[key] or 0 for row in rows for key in ("value", "threshold"))]
            scale = Scale(min(figures), max(figures) * 1.04)
            tables.append(RuleTable(section, name, rows[0]["rule"], rows, tally, scale))
    return sorted(tables, key=lambda table: _SECTION_ORDER.index(table.section))


def _label(definition: Sheet, name: str) -> str:
    arms = definition.bars[name].arms
    return f"bar {name}" + ("" if len(arms) == len(definition.judged_arms) else f" ({listed(arms, 3)})")


def bar_marks(
    definition: Sheet, rules: Sequence[Result], fitness: Mapping[str, Any], arms: Collection[str]
) -> list[Mark]:
    """Each bar's hardest threshold on these arms; until one is known, what the fitness report worked out."""
    levels: dict[tuple[str, str], list[tuple[str, float]]] = defaultdict(list)
    for rule in rules:
        if rule["section"] == "bars" and rule["arm"] in arms and rule["threshold"] is not None:
            levels[rule["measure"], rule["name"]].append((rule["comparison"], rule["threshold"]))
    for bar in fitness["bars"]:
        if bar["threshold"] is None or not any(arm in arms for arm in bar["arms"]):
            continue
        if needed := _ON_ONE_METRIC.match(bar["needs"]):
            levels.setdefault((needed[1], bar["bar"]), [(needed[2], bar["threshold"])])
    return [
        Mark(
            metric.replace("`", ""),
            _label(definition, name),
            (min if found[0][0][0] == "<" else max)(level for _, level in found),
            is_bar=True,
        )
        for (metric, name), found in levels.items()
    ]
