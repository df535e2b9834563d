"""Which of a rule's results by seed are shown, in the report, the terminal and the dashboard alike."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

FEW_SEEDS = 4

Result = Mapping[str, Any]
"""A `RuleResult`, as the stored judgement has it."""


class RuleOnArm(NamedTuple):
    section: str
    name: str
    arm: str
    results: list[Result]
    """One for each seed."""
    is_alike: bool
    """Several seeds have the same figures, as they always do for a `beats`."""

    def shown(self, most: int = FEW_SEEDS) -> list[Result]:
        """One result with the seed None if they are alike; else all, or if they are too many, the worst."""
        if self.is_alike:
            return [{**self.results[0], "seed": None}]
        return sorted(self.results, key=_worst_first)[:most] if self.is_cut(most) else self.results

    def is_cut(self, most: int = FEW_SEEDS) -> bool:
        return not self.is_alike and len(self.results) > most


def _worst_first(result: Result) -> tuple[int, float]:
    return (False, None, True).index(result["holds"]), result["margin"] or 0


def by_rule_and_arm(results: Iterable[Result]) -> list[RuleOnArm]:
    grouped = defaultdict(list)
    for result in results:
        grouped[result["section"], result["name"], result["arm"]].append(result)
    return [RuleOnArm(*place, seeds, _are_alike(seeds)) for place, seeds in grouped.items()]


def _are_alike(seeds: list[Result]) -> bool:
    first, *others = seeds
    return bool(others) and all({**other, "seed": first["seed"]} == first for other in others)
