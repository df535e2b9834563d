"""A dataset's board: the best arms so far, by their mean over seeds on the development panel."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from functools import cache
from typing import Any, Literal, get_args

from pydantic import Field
from pydantic_core import from_json
from sqlalchemy import Row, Select, bindparam, select

from keepgate.display import sound_effects
from keepgate.manifest import read_manifest
from keepgate.records import baseline_scores
from keepgate.rules.standing import Tries
from keepgate.sheet.facts import DatasetTerms, TrainerFacts
from keepgate.stats.student import critical_value
from keepgate_service.context import Db
from keepgate_service.fields import Answer
from keepgate_service.models import ArmScore, Revision, Run, StagedSheet, StoredJudgement
from keepgate_service.states import SheetState
from keepgate_service.store.arm_settings import settings_by_arm
from keepgate_service.store.background import judgement_text
from keepgate_service.store.datasets import find_dataset, panel_baselines
from keepgate_service.store.scores import Group, metric_number
from keepgate_service.store.sheets import CURRENT_REVISION, canonicals_of, definition_named
from keepgate_service.store.slices import overlapping_panels
from keepgate_service.views.suggestions import check_metric

Direction = Literal["higher", "lower"]

GROUPS: tuple[Group, ...] = get_args(Group)
LATEST_SHEETS = 8
# Each side of a 95% interval.
TAIL = Fraction(1, 40)
_JUDGEMENTS = (
    select(StoredJudgement)
    .where(StoredJudgement.sheet.in_(bindparam("names")))
    .order_by(StoredJudgement.entry)
)
_LATEST_DECIDED = (
    select(StagedSheet.name)
    .join(StoredJudgement)
    .where(
        (StagedSheet.dataset + "").in_(bindparam("datasets")), StagedSheet.state + "" == SheetState.DECIDED
    )
    .order_by(StoredJudgement.entry.desc())
    .limit(1)
)
_SCORED = select(ArmScore.sheet, ArmScore.arm, ArmScore.decided_at, ArmScore.mean).where(
    ArmScore.dataset == bindparam("dataset"), ArmScore.metric == bindparam("metric")
)
_ANY = _SCORED.limit(1)
_IN_GROUP = _SCORED.where(ArmScore.group == bindparam("group"))
_ANY_IN_GROUP = _IN_GROUP.limit(1)
_Arm = Row[str, str, datetime, float]
_Arms = Select[str, str, datetime, float]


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
    effects: list[dict[str, Any]] = Field(description="Against each control that is not faulty.")
    tries: Tries = Field(description="What had been tried on this panel when it was decided.")


class BestSoFar(Answer):
    sheet: str
    arm: str
    decided_at: datetime
    estimate: float


class Board(Answer):
    dataset: str
    metric: str
    better: dict[Group, Direction | None] = Field(
        description="For each list, as its own sheets declare. With none, the highest comes first."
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


def board(db: Db, name: str, metric: str | None, limit: int) -> Board:
    manifest = read_manifest(find_dataset(db, name).manifest)
    known = _metrics(db, name, manifest.terms)
    if metric and metric not in known:
        check_metric(db, "metric", metric)
    # A lab's commands may all report metrics of their own, and never the dataset's.
    scored = (each for each in known if db.ask(_ANY, dataset=name, metric=each).first())
    metric = metric or next(scored, manifest.terms.main)
    better = {group: _direction(db, name, metric, group) for group in GROUPS}
    rankings = {group: _Ranking(db, name, metric, group, better[group] == "lower") for group in GROUPS}
    baselines = baseline_scores(panel_baselines(db, manifest))
    return Board(
        dataset=name,
        metric=metric,
        better=better,
        metrics=known,
        baselines={
            key: float(each.metrics[metric]) for key, each in baselines.items() if metric in each.metrics
        },
        tries=_tries(db, overlapping_panels(db, manifest)),
        best_so_far={group: rankings[group].records() for group in GROUPS},
        **{group: _placings(db, metric, rankings[group].best(limit)) for group in GROUPS},
    )


def _metrics(db: Db, dataset: str, terms: DatasetTerms) -> list[str]:
    """Those worth ranking by, the dataset's main one first."""
    known = [name for name in (terms.main, *terms.metrics) if terms.metrics[name].better]
    latest = select(StagedSheet.name).filter_by(dataset=dataset, state=SheetState.DECIDED)
    for sheet in db.scalars(latest.order_by(StagedSheet.id.desc()).limit(LATEST_SHEETS)).all():
        known += [facts.main for facts in definition_named(db, sheet).trainers.values()]
    return list(dict.fromkeys(known))


def _direction(db: Db, dataset: str, metric: str, group: Group) -> Direction | None:
    """As the list's own sheets declare it. Only labs' declarations can differ, and the newest holds."""
    within = {"dataset": dataset, "metric": metric, "group": group}
    if not (one := db.ask(_ANY_IN_GROUP, **within).first()):
        return None
    # A metric on a subset, such as `error[old]`, has the facts of the metric on all rows.
    name = metric.partition("[")[0]
    if group == "self_reported":
        for sheet in db.ask(_declaring(name), **within).scalars().all():
            for trainer in definition_named(db, sheet).trainers.values():
                if trainer.self_reports(name) and (better := _better(trainer, name)):
                    return better
    return _better(definition_named(db, one.sheet).facts(one.arm), name)


def _better(trainer: TrainerFacts, metric: str) -> Direction | None:
    return trainer.metrics[metric].better if metric in trainer.metrics else None


def _declaring(metric: str) -> Select[str]:
    """A list's newest sheets whose text gives the metric a direction, which spares loading the others."""
    # The stored keys are sorted, so `better` leads a metric's facts.
    declares = Revision.canonical.contains(f'"{metric}":{{"better":"', autoescape=True)
    # Adding "" has SQLite start from the newest sheet, and stop early.
    is_listed = (StagedSheet.name + "").in_(_IN_GROUP.with_only_columns(ArmScore.sheet))
    sheets = select(StagedSheet.name).join(Revision, CURRENT_REVISION).where(is_listed, declares)
    return sheets.order_by(StagedSheet.id.desc()).limit(LATEST_SHEETS)


def _judgements(db: Db, sheets: Collection[str]) -> dict[str, Any]:
    """The latest of each of these decided sheets."""
    latest = {stored.sheet: stored for stored in db.peek(_JUDGEMENTS, names=list(sheets))}
    return {name: from_json(judgement_text(db, stored)) for name, stored in latest.items()}


def _tries(db: Db, datasets: Sequence[str]) -> Tries:
    """As the latest verdict on any of them counted them."""
    latest = db.ask(_LATEST_DECIDED, datasets=datasets).scalar()
    return Tries(**_judgements(db, [latest])[latest]["tries"]) if latest else Tries()


@dataclass
class _Ranking:
    """One group's arms, best first, and of equals the earliest."""

    db: Db
    dataset: str
    metric: str
    group: Group
    is_lower_better: bool

    def best(self, limit: int) -> Sequence[_Arm]:
        return self._ask(_ranked(self.is_lower_better).limit(limit))

    def records(self) -> list[BestSoFar]:
        """The best of all, the best of those before it, and so on back to the first."""
        found, arms = [], self.best(1)
        while arms:
            sheet, arm, decided_at, mean = arms[0]
            found.append(BestSoFar(sheet=sheet, arm=arm, decided_at=decided_at, estimate=mean))
            arms = self._ask(_best_before(self.is_lower_better), than=mean, before=decided_at)
        return found[::-1]

    def _ask(self, arms: _Arms, **values: object) -> Sequence[_Arm]:
        return self.db.ask(arms, dataset=self.dataset, metric=self.metric, group=self.group, **values).all()


@cache
def _ranked(is_lower_better: bool) -> _Arms:
    order = ArmScore.mean if is_lower_better else ArmScore.mean.desc()
    return _IN_GROUP.order_by(order, ArmScore.decided_at, ArmScore.arm)


@cache
def _best_before(is_lower_better: bool) -> _Arms:
    # Any that came before are worse. Saying so lets the search go on from where the last one ended.
    is_worse = ArmScore.mean > bindparam("than") if is_lower_better else ArmScore.mean < bindparam("than")
    return _ranked(is_lower_better).where(is_worse, ArmScore.decided_at < bindparam("before")).limit(1)


def _placings(db: Db, metric: str, arms: Sequence[_Arm]) -> list[Placing]:
    if not (sheets := {arm.sheet for arm in arms}):
        return []
    judgements = _judgements(db, sheets)
    by_arm, labs = defaultdict(list), {}
    runs = select(Run.sheet, Run.arm, Run.lab, metric_number(metric)).where(Run.sheet.in_(sheets))
    for sheet, name, lab, score in db.ask(runs):
        labs[sheet] = lab
        by_arm[sheet, name].append(score)
    settings = {name: settings_by_arm(text) for name, text in canonicals_of(db, sheets).items()}
    placings = []
    for arm in arms:
        judged = judgements[arm.sheet]["arms"].get(arm.arm, {})
        scores = by_arm[arm.sheet, arm.arm]
        own, seeds = settings[arm.sheet][arm.arm], len(scores)
        half = seeds > 1 and critical_value(seeds - 1, TAIL) * statistics.stdev(scores) / math.sqrt(seeds)
        placings.append(
            Placing(
                sheet=arm.sheet,
                arm=arm.arm,
                lab=labs[arm.sheet],
                decided_at=arm.decided_at,
                seeds=seeds,
                estimate=arm.mean,
                low=arm.mean - half if seeds > 1 else None,
                high=arm.mean + half if seeds > 1 else None,
                settings={key: own.settings[key] for key in own.varied if key in own.settings},
                verdict=judged.get("verdict"),
                standing=judged.get("standing"),
                caveats=judged.get("caveats", []),
                effects=sound_effects(judgements[arm.sheet], arm.arm),
                tries=judgements[arm.sheet]["tries"],
            )
        )
    return placings
