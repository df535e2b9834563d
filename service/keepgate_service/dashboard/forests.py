"""A sheet's effects as forest plots: one for each metric, since no two share an axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from keepgate.display import sound_effects
from keepgate_service.dashboard.plots import Scale, scale_over

# For each arm, in one plot.
MOST_EFFECTS = 3


class Forest(NamedTuple):
    metric: str
    better: str | None
    scale: Scale
    effects: dict[str, list[dict[str, Any]]]
    """By arm."""


def forests(judgement: dict[str, Any] | None, arms: Sequence[str], main: str) -> list[Forest]:
    """The main metric's comes first."""
    found: dict[tuple[str, str | None], dict[str, list[dict[str, Any]]]] = {}
    for arm in arms:
        for effect in sound_effects(judgement, arm) if judgement else ():
            own = found.setdefault((effect["metric"], effect["better"]), {}).setdefault(arm, [])
            if len(own) < MOST_EFFECTS:
                own.append(effect)
    plots = []
    for (metric, better), by_arm in found.items():
        ends = (each[key] for own in by_arm.values() for each in own for key in ("low", "estimate", "high"))
        plots.append(Forest(metric, better, scale_over([0, *ends]), by_arm))
    return sorted(plots, key=lambda plot: plot.metric != main)
