"""Metrics over checkpoints, as the data that charts.js draws."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from keepgate.records import baseline_scores
from keepgate.rules.results import Metric
from keepgate.sheet.model import Sheet as Definition
from keepgate_service.context import Db
from keepgate_service.sheets.lookup import manifest_for, panel_baselines

# As many as there are colours that can be told apart.
MOST_LINES = 8
HEADLINE = ("top1", "top8", "admitted", "cells", "loss")
MOST_CHARTS = 24

Chart = dict[str, Any]


@dataclass
class Line:
    """One run, or all the seeds of an arm."""

    label: str
    last_step: int
    control: bool = False
    points: list[tuple[int, Mapping[str, Metric]]] = field(default_factory=list)


class Mark(NamedTuple):
    """A level that is drawn across a chart."""

    metric: str
    label: str
    value: float
    is_bar: bool


def in_order(metrics: Iterable[str], first: Iterable[str] = ()) -> list[str]:
    present = dict.fromkeys(metrics)
    return [name for name in dict.fromkeys((*first, *HEADLINE, *present)) if name in present]


def baseline_marks(db: Db, definition: Definition) -> list[Mark]:
    """The baselines that the sheet names as controls, on the development panel."""
    scores = baseline_scores(panel_baselines(db, manifest_for(db, definition.dataset)))
    return [
        Mark(metric, name, float(value), is_bar=False)
        for name in definition.controls
        if name in scores
        for metric, value in scores[name].metrics.items()
    ]


def charts(lines: Sequence[Line], marks: Sequence[Mark] = (), first: Sequence[str] = ()) -> list[Chart]:
    """A chart for each metric that says something, those named in `first` ahead of the others."""
    # Arms of 12 steps and of 16,000 can share an axis only as parts of their own runs.
    scaled = len({line.last_step for line in lines}) > 1
    values: dict[str, list[dict[float, list[float]]]] = defaultdict(lambda: [{} for _ in lines])
    for place, line in enumerate(lines):
        for step, metrics in line.points:
            x = (100 * step / line.last_step if line.last_step else 100) if scaled else step
            for name, value in metrics.items():
                values[name][place].setdefault(x, []).append(float(value))
    made = []
    for name in in_order(values, first):
        everything = [value for line in values[name] for seeds in line.values() for value in seeds]
        is_curve = len({x for line in values[name] for x in line}) > 1 and len(set(everything)) > 1
        not_finite = sum(not math.isfinite(value) for value in everything)
        if is_curve or not_finite or name in first:
            drawn = zip(lines, values[name], strict=True)
            made.append(
                {
                    "metric": name,
                    "scaled": scaled,
                    "end": 100 if scaled else lines[0].last_step,
                    "lines": [_series(line, by_x) for line, by_x in drawn],
                    "marks": [mark._asdict() for mark in marks if mark.metric == name],
                    "not_finite": not_finite,
                }
            )
    return made[:MOST_CHARTS]


def _series(line: Line, by_x: Mapping[float, list[float]]) -> dict[str, Any]:
    """Where one seed's value is not finite the curve has a gap: a mean of the others would hide it."""
    rows = []
    for x, seeds in sorted(by_x.items()):
        mean = sum(value / len(seeds) for value in seeds)
        rows.append((x, mean, min(seeds), max(seeds)) if math.isfinite(mean) else (x, None, None, None))
    return {"label": line.label, "control": line.control, "rows": rows}
