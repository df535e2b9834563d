"""A judgement's rules arranged for reading: a table for each rule, and the levels to draw on charts."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import RULE_GROUPS
from keepgate.wording import listed
from keepgate_service.dashboard.curves import Mark
from keepgate_service.dashboard.plots import Scale

Rule = Mapping[str, Any]
"""A `RuleResult`, as the stored judgement has it."""

_OVER_SEEDS = re.compile(r"\b(beats|any_seed|all_seeds)\(")
_SECTION_ORDER = ("bars", "fresh", "outcomes", *RULE_GROUPS)


class RuleTable(NamedTuple):
    section: str
    name: str
    rule: str
    rows: list[Rule]
    tally: dict[bool | None, int]
    """Over every arm and seed, shown or not."""
    scale: Scale


def _worst_first(rule: Rule) -> tuple[int, float]:
    return (False, None, True).index(rule["holds"]), rule["margin"] or 0


def _shown(seeds: list[Rule], most: int) -> list[Rule]:
    """A rule over all seeds, such as `beats`, has the same figures on each, and is shown once."""
    for_all = {**seeds[0], "seed": None}
    if _OVER_SEEDS.search(seeds[0]["rule"]) and all({**rule, "seed": None} == for_all for rule in seeds):
        return [for_all]
    return seeds if len(seeds) <= most else sorted(seeds, key=_worst_first)[:most]


def rule_tables(rules: Sequence[Rule], arms: Collection[str], most_seeds: int) -> list[RuleTable]:
    """An arm with more than `most_seeds` seeds is shown by its worst."""
    grouped: dict[tuple[str, str], dict[str, list[Rule]]] = defaultdict(lambda: defaultdict(list))
    for rule in rules:
        grouped[rule["section"], rule["name"]][rule["arm"]].append(rule)
    tables = []
    for (section, name), by_arm in grouped.items():
        rows = []
        for seeds in (by_arm[arm] for arm in arms if arm in by_arm):
            rows += _shown(seeds, most_seeds)
        if rows:
            results = [rule["holds"] for seeds in by_arm.values() for rule in _shown(seeds, len(seeds))]
            tally = {holds: results.count(holds) for holds in (True, False, None)}
            figures = [0, *(row[key] or 0 for row in rows for key in ("value", "threshold"))]
            scale = Scale(min(figures), max(figures) * 1.04)
            tables.append(RuleTable(section, name, rows[0]["rule"], rows, tally, scale))
    return sorted(tables, key=lambda table: _SECTION_ORDER.index(table.section))


def _label(definition: Sheet, name: str) -> str:
    arms = definition.bars[name].arms
    return f"bar {name}" + ("" if len(arms) == len(definition.judged_arms) else f" ({listed(arms, 3)})")


def bar_marks(
    definition: Sheet, rules: Sequence[Rule], fitness: Mapping[str, Any], arms: Collection[str]
) -> list[Mark]:
    """Each bar's hardest threshold on these arms; until one is known, what the fitness report worked out."""
    levels: dict[tuple[str, str], list[tuple[str, float]]] = defaultdict(list)
    for rule in rules:
        if rule["section"] == "bars" and rule["arm"] in arms and rule["threshold"] is not None:
            levels[rule["measure"].strip("`"), rule["name"]].append((rule["comparison"], rule["threshold"]))
    for bar in fitness["bars"]:
        if bar["threshold"] is not None and any(arm in arms for arm in bar["arms"]):
            metric, comparison = bar["needs"].split()[:2]
            if comparison[0] in "<>=":
                levels.setdefault((metric, bar["bar"]), [(comparison, bar["threshold"])])
    return [
        Mark(
            metric,
            _label(definition, name),
            (min if found[0][0][0] == "<" else max)(level for _, level in found),
            is_bar=True,
        )
        for (metric, name), found in levels.items()
    ]
