"""A dataset's board: the best arms so far, by their mean over seeds on the development panel."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from pydantic import Field
from pydantic_core import from_json
from sqlalchemy import bindparam, case, func, select

from keepgate.manifest import read_manifest
from keepgate.records import baseline_scores
from keepgate.rules.standing import Tries
from keepgate.sheet.facts import DatasetTerms, MetricFacts
from keepgate.stats.student import critical_value
from keepgate_service.context import Db
from keepgate_service.fields import Answer
from keepgate_service.models import Run, StagedSheet, StoredJudgement
from keepgate_service.states import SheetState, Status
from keepgate_service.store.arm_settings import settings_by_arm
from keepgate_service.store.background import judgement_text
from keepgate_service.store.datasets import find_dataset, panel_baselines
from keepgate_service.store.sheets import canonicals_of, definition_named
from keepgate_service.store.slices import overlapping_panels
from keepgate_service.views.metrics import mean_of, metric_number
from keepgate_service.views.suggestions import check_metric

Group = Literal["arms", "self_reported", "rehearsals"]
GROUPS: tuple[Group, ...] = ("arms", "self_reported", "rehearsals")
LATEST_SHEETS = 8
# Each side of a 95% interval.
TAIL = Fraction(1, 40)
_JUDGEMENTS = (
    select(StoredJudgement)
    .where(StoredJudgement.sheet.in_(bindparam("names")))
    .order_by(StoredJudgement.entry)
)


class Placing(Answer):
    sheet: str
    arm: str
    lab: str
    decided_at: datetime
    seeds: int
    estimate: float = Field(description="The mean over its seeds, at the last step.")
    low: float | None = Field(description="Student's 95% interval over seeds; null with one seed.")
    high: float | None
    settings: dict[str, Any] = Field(description="Those that differ between its sheet's arms.")
    verdict: str | None = Field(description="Null for a control.")
    standing: str | None
    caveats: list[dict[str, Any]]
    effects: list[dict[str, Any]]
    tries: Tries = Field(description="What had been tried on this panel when it was decided.")


class BestSoFar(Answer):
    sheet: str
    arm: str
    decided_at: datetime
    estimate: float


class Board(Answer):
    dataset: str
    metric: str
    better: Literal["higher", "lower"] | None = Field(
        description="If nobody has said, the highest comes first."
    )
    metrics: list[str] = Field(description="The dataset's own, and the main ones of its latest sheets.")
    baselines: dict[str, float]
    tries: Tries
    arms: list[Placing] = Field(description="Best first, of those that Keepgate scored.")
    self_reported: list[Placing] = Field(description="Scored by their own trainers, so not comparable.")
    rehearsals: list[Placing]
    best_so_far: dict[Group, list[BestSoFar]] = Field(
        description="Each arm that was the best when it was decided."
    )


class _Arm(NamedTuple):
    sheet: str
    name: str
    lab: str
    trainer: str
    code_digest: str
    rehearsal: bool
    decided_at: datetime
    mean: float


def board(db: Db, name: str, metric: str | None, limit: int) -> Board:
    manifest = read_manifest(find_dataset(db, name).manifest)
    known = _metrics(db, name, manifest.terms)
    if metric and metric not in known:
        check_metric(db, "metric", metric)
    # A lab's commands may all report metrics of their own, and never the dataset's.
    choices = ((each, _scored_arms(db, name, each)) for each in ([metric] if metric else known))
    metric, arms = next((each for each in choices if each[1]), (metric or manifest.terms.main, []))
    # A metric on a subset, such as `error[old]`, has the facts of the metric on all rows.
    declared = metric.partition("[")[0]
    facts = known.get(declared)
    if arms and not facts:
        facts = definition_named(db, arms[-1].sheet).facts(arms[-1].name).metrics.get(declared)
    better = facts.better if facts else None
    sign = -1 if better == "lower" else 1
    grouped = _grouped(db, arms, declared)
    baselines = baseline_scores(panel_baselines(db, manifest))
    return Board(
        dataset=name,
        metric=metric,
        better=better,
        metrics=list(known),
        baselines={
            key: float(each.metrics[metric]) for key, each in baselines.items() if metric in each.metrics
        },
        tries=_tries(db, overlapping_panels(db, manifest)),
        best_so_far={group: list(_records(grouped[group], sign)) for group in GROUPS},
        **{
            group: _placings(db, metric, sorted(grouped[group], key=lambda arm: -sign * arm.mean)[:limit])
            for group in GROUPS
        },
    )


def _metrics(db: Db, dataset: str, terms: DatasetTerms) -> dict[str, MetricFacts]:
    """Those worth ranking by, the dataset's main one first."""
    known = {name: terms.metrics[name] for name in (terms.main, *terms.metrics) if terms.metrics[name].better}
    latest = select(StagedSheet.name).filter_by(dataset=dataset, state=SheetState.DECIDED)
    for sheet in db.scalars(latest.order_by(StagedSheet.id.desc()).limit(LATEST_SHEETS)).all():
        for facts in definition_named(db, sheet).trainers.values():
            known.setdefault(facts.main, facts.metrics[facts.main])
    return known


def _judgements(db: Db, sheets: Collection[str]) -> dict[str, Any]:
    """The latest of each of these decided sheets."""
    latest = {stored.sheet: stored for stored in db.scalars(_JUDGEMENTS, {"names": list(sheets)})}
    return {name: from_json(judgement_text(db, stored)) for name, stored in latest.items()}


def _tries(db: Db, datasets: Sequence[str]) -> Tries:
    """As the latest verdict on any of them counted them."""
    decided = select(StagedSheet.name).where(
        StagedSheet.dataset.in_(datasets), StagedSheet.state == SheetState.DECIDED
    )
    latest = db.scalar(decided.order_by(StagedSheet.changed_at.desc()).limit(1))
    return Tries(**_judgements(db, [latest])[latest]["tries"]) if latest else Tries()


def _scored_arms(db: Db, dataset: str, metric: str) -> list[_Arm]:
    """Oldest first. An arm that lacks a seed is left out, since the seeds that it has may be its best."""
    sheet, score = StagedSheet, case((Run.status == Status.FINISHED, metric_number(metric)))
    code = func.min(Run.trainer), func.min(Run.code_digest)
    arms = (
        select(sheet.name, Run.arm, sheet.lab, *code, sheet.rehearsal, sheet.changed_at, mean_of(metric))
        .join_from(sheet, Run)
        .where(sheet.dataset == dataset, sheet.state == SheetState.DECIDED)
        .where(sheet.verdict != "blocked", Run.verdict != "blocked")
        .group_by(sheet.id, Run.arm)
        .having(func.count(score) == func.count())
    )
    return sorted(map(_Arm._make, db.ask(arms)), key=lambda each: (each.decided_at, each.name))


def _grouped(db: Db, arms: Sequence[_Arm], metric: str) -> dict[Group, list[_Arm]]:
    grouped: dict[Group, list[_Arm]] = defaultdict(list)
    # Who does the scoring goes with the code, so one sheet is read for each version of it.
    is_own_score: dict[tuple[str, str], bool] = {}
    for arm in arms:
        if (code := (arm.trainer, arm.code_digest)) not in is_own_score:
            is_own_score[code] = definition_named(db, arm.sheet).facts(arm.name).self_reports(metric)
        grouped["rehearsals" if arm.rehearsal else "self_reported" if is_own_score[code] else "arms"].append(
            arm
        )
    return grouped


def _records(arms: Sequence[_Arm], sign: int) -> Iterator[BestSoFar]:
    best = -math.inf
    for arm in sorted(arms, key=lambda arm: (arm.decided_at, -sign * arm.mean)):
        if sign * arm.mean > best:
            best = sign * arm.mean
            yield BestSoFar(sheet=arm.sheet, arm=arm.name, decided_at=arm.decided_at, estimate=arm.mean)


def _placings(db: Db, metric: str, arms: Sequence[_Arm]) -> list[Placing]:
    if not (sheets := {arm.sheet for arm in arms}):
        return []
    judgements = _judgements(db, sheets)
    by_arm = defaultdict(list)
    for sheet, name, score in db.ask(
        select(Run.sheet, Run.arm, metric_number(metric)).where(Run.sheet.in_(sheets))
    ):
        by_arm[sheet, name].append(score)
    settings = {name: settings_by_arm(text) for name, text in canonicals_of(db, sheets).items()}
    placings = []
    for arm in arms:
        judged = judgements[arm.sheet]["arms"].get(arm.name, {})
        scores = by_arm[arm.sheet, arm.name]
        own, seeds = settings[arm.sheet][arm.name], len(scores)
        half = seeds > 1 and critical_value(seeds - 1, TAIL) * statistics.stdev(scores) / math.sqrt(seeds)
        placings.append(
            Placing(
                sheet=arm.sheet,
                arm=arm.name,
                lab=arm.lab,
                decided_at=arm.decided_at,
                seeds=seeds,
                estimate=arm.mean,
                low=arm.mean - half if seeds > 1 else None,
                high=arm.mean + half if seeds > 1 else None,
                settings={key: own.settings[key] for key in own.varied if key in own.settings},
                verdict=judged.get("verdict"),
                standing=judged.get("standing"),
                caveats=judged.get("caveats", []),
                effects=judged.get("effects", []),
                tries=judgements[arm.sheet]["tries"],
            )
        )
    return placings
