"""Metrics over checkpoints, as the data that charts.js draws."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, select

from keepgate.records import baseline_scores
from keepgate.rules.results import Metric
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import Arm
from keepgate_service.context import Db
from keepgate_service.models import Checkpoint, Run
from keepgate_service.store.datasets import manifest_for, panel_baselines

# As many as there are colours that can be told apart.
MOST_LINES = 8
MOST_CHARTS = 24
# A sheet may have 1,000 checkpoints and 4,096 runs; a chart is some 300 pixels wide.
MOST_STEPS = 100
MOST_POINTS = 1536

Chart = dict[str, Any]


class Line(NamedTuple):
    """One run, or all the seeds of an arm."""

    label: str
    arm: Arm
    points: Sequence[tuple[int, Mapping[str, Metric]]]


class Mark(NamedTuple):
    """A level that is drawn across a chart."""

    metric: str
    label: str
    value: float
    is_bar: bool


def in_order(metrics: Iterable[str], order: Iterable[str]) -> list[str]:
    present = dict.fromkeys(metrics)
    return [name for name in dict.fromkeys((*order, *present)) if name in present]


def read_line(db: Db, label: str, arm: Arm, runs: ColumnElement[bool], runs_drawn: int = 1) -> Line:
    """`runs_drawn` counts those of every line. Of too many steps, evenly spaced ones are read."""
    steps = arm.steps
    most = max(2, min(MOST_STEPS, MOST_POINTS // runs_drawn))
    spaced = {steps[round(place * (len(steps) - 1) / (most - 1))] for place in range(most)}
    points = select(Checkpoint.step, Checkpoint.metrics).join(Run).where(runs, Checkpoint.step.in_(spaced))
    return Line(label, arm, db.ask(points).all())


def baseline_marks(db: Db, definition: Sheet) -> list[Mark]:
    """The baselines that the sheet names as controls, on the development panel."""
    scores = baseline_scores(panel_baselines(db, manifest_for(db, definition.dataset)))
    return [
        Mark(metric, name, float(value), is_bar=False)
        for name in definition.controls
        if name in scores
        for metric, value in scores[name].metrics.items()
    ]


def charts(
    lines: Sequence[Line], order: Sequence[str], marks: Sequence[Mark] = (), always: Sequence[str] = ()
) -> list[Chart]:
    """A chart for each metric that says something, and for those in `always` unless there are no steps."""
    # Arms of 12 steps and of 16,000 can share an axis only as parts of their own runs.
    scaled = len({line.arm.last_step for line in lines}) > 1
    values: dict[str, list[dict[float, list[float]]]] = defaultdict(lambda: [{} for _ in lines])
    for place, line in enumerate(lines):
        by_step = defaultdict(list)
        for step, metrics in line.points:
            by_step[step].append(metrics)
        for step, seeds in by_step.items():
            x = (100 * step / line.arm.last_step if line.arm.last_step else 100) if scaled else step
            for name in dict.fromkeys(chain(*seeds)):
                values[name][place][x] = [float(metrics[name]) for metrics in seeds if name in metrics]
    made, has_steps = [], any(line.arm.last_step for line in lines)
    for name in in_order(values, order):
        everything = [value for line in values[name] for seeds in line.values() for value in seeds]
        is_curve = len({x for line in values[name] for x in line}) > 1 and len(set(everything)) > 1
        not_finite = len(everything) - sum(map(math.isfinite, everything))
        if is_curve or not_finite or (has_steps and name in always):
            drawn = zip(lines, values[name], strict=True)
            made.append(
                {
                    "metric": name,
                    "scaled": scaled,
                    "end": 100 if scaled else lines[0].arm.last_step,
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
        mean = sum([value / len(seeds) for value in seeds])
        rows.append((x, mean, min(seeds), max(seeds)) if math.isfinite(mean) else (x, None, None, None))
    return {"label": line.label, "control": line.arm.control, "rows": rows}
