"""Runs' metrics as numbers that the database can rank.

A run keeps its metrics as JSON, which is cheap to replace at each checkpoint. At its sheet's verdict they are
copied to indexed tables, so that finding the best costs the same in a lab of any size.
"""

import re
from collections.abc import Collection
from functools import cache, lru_cache, partial
from typing import Literal, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Float,
    Insert,
    Select,
    Subquery,
    Text,
    bindparam,
    case,
    cast,
    delete,
    func,
    insert,
    select,
    true,
    union_all,
)
from sqlalchemy.orm import aliased

from keepgate.rules.explain import Judgement
from keepgate.structs import from_text
from keepgate_service.context import Db, Service
from keepgate_service.database import JSON_ITEMS
from keepgate_service.models import ArmScore, Run, RunScore, StagedSheet
from keepgate_service.states import SheetState, Status
from keepgate_service.store.background import latest_judgement
from keepgate_service.store.faults import contained
from keepgate_service.store.sheets import definition_of

Group = Literal["arms", "self_reported", "rehearsals"]

# Numbers are stored with no exponent. Cut to this length they fit a float, as PostgreSQL insists.
LONGEST_NUMBER = 300
SHEETS_AT_ONCE = 100
# These would end SQLite's path into the JSON. No sheet can declare a metric with one, so none such is ranked.
UNREADABLE = '"\\'


def _number(value: ColumnElement[str]) -> ColumnElement[float]:
    """NULL where it is not finite."""
    text: ColumnElement[str] = func.substr(value, 1, LONGEST_NUMBER)
    for word in ("NaN", "Infinity", "-Infinity"):
        text = func.nullif(text, word)
    return cast(text, Float)


def metric_text(metric: str, run: type[Run] = Run) -> ColumnElement[str]:
    """A run's value of it, or NULL."""
    return cast(run.metrics[re.sub(f"[{re.escape(UNREADABLE)}]", "`", metric)].as_string(), Text)


def metric_number(metric: str, run: type[Run] = Run) -> ColumnElement[float]:
    """NULL where the run lacks the metric, or its value is not finite."""
    return _number(metric_text(metric, run))


def _mean(value: ColumnElement[float]) -> ColumnElement[float]:
    """PostgreSQL's `avg` also sums the squares, which can overflow."""
    return func.sum(value) / func.count()


def mean_of(metric: str) -> ColumnElement[float]:
    """Over a group of runs."""
    return _mean(metric_number(metric))


@lru_cache
def scores_of(metric: str) -> Subquery:
    """The `run` and `value` of each run that has a score, whether or not its sheet is ranked."""
    run = aliased(Run)
    value, unranked = metric_number(metric, run), select(StagedSheet.name).where(~StagedSheet.is_ranked)
    return union_all(
        select(RunScore.run, RunScore.value).where(RunScore.metric == metric),
        select(run.id, value).where(run.sheet.in_(unranked), value.is_not(None)),
    ).subquery()


class _Statements(NamedTuple):
    """Each is for the sheet `name`."""

    metrics: Select[str]
    add_runs: Insert
    add_arms: Insert


@cache
def _statements(dialect: str) -> _Statements:
    item = getattr(func, JSON_ITEMS[dialect])(Run.metrics).table_valued("key", "value")
    metric, value = cast(item.c.key, Text), _number(cast(item.c.value, Text))
    runs = select(metric, value, Run.id).join_from(Run, item, true()).where(Run.sheet == bindparam("name"))
    runs = runs.where(*(~metric.contains(mark, autoescape=True) for mark in UNREADABLE))
    scored = runs.where(value.is_not(None))
    group = case(
        (StagedSheet.rehearsal, "rehearsals"),
        (metric.in_(bindparam("self_reported")), "self_reported"),
        else_="arms",
    )
    sheet = StagedSheet
    arms = (
        runs.with_only_columns(
            sheet.dataset, metric, group, _mean(value), sheet.changed_at, sheet.name, Run.arm
        )
        .join_from(Run, sheet)
        .where(Run.trainer == bindparam("trainer"), Run.status + "" == Status.FINISHED)
        .where(sheet.verdict != "blocked", Run.verdict != "blocked", Run.arm.not_in(bindparam("faulty")))
        .group_by(sheet.id, Run.arm, metric)
        # An arm that lacks a seed is left out, since the seeds that it has may be its best.
        .having(func.count(value) == bindparam("seeds"))
    )
    return _Statements(
        runs.with_only_columns(metric).distinct(),
        insert(RunScore).from_select(RunScore.__table__.columns.keys(), scored),
        insert(ArmScore).from_select(ArmScore.__table__.columns.keys(), arms),
    )


_UNRANKED = (
    select(StagedSheet)
    .where(StagedSheet.state == SheetState.DECIDED, ~StagedSheet.is_ranked)
    .where(StagedSheet.id > bindparam("after"))
    .order_by(StagedSheet.id)
    .limit(SHEETS_AT_ONCE)
)


def rank(db: Db, sheet: StagedSheet, faulty: Collection[str]) -> None:
    """Once the sheet and its runs have their verdicts. A `faulty` control's runs have none to show it."""
    sheet.is_ranked, definition = True, definition_of(db, sheet)
    statements = _statements(db.service.engine.dialect.name)
    db.ask(statements.add_runs, name=sheet.name)
    metrics = db.ask(statements.metrics, name=sheet.name).scalars().all()
    for trainer, facts in definition.trainers.items():
        # A metric on a subset, such as `error[old]`, has the facts of the metric on all rows.
        own = [metric for metric in metrics if facts.self_reports(metric.partition("[")[0])]
        db.ask(
            statements.add_arms,
            name=sheet.name,
            trainer=trainer,
            seeds=definition.seed_count,
            self_reported=own,
            faulty=list(faulty),
        )


def unrank(db: Db, sheet: StagedSheet) -> None:
    """When a retry takes its verdict away."""
    sheet.is_ranked = False
    db.ask(delete(RunScore).where(RunScore.run.in_(select(Run.id).filter_by(sheet=sheet.name))))
    db.ask(delete(ArmScore).filter_by(dataset=sheet.dataset, sheet=sheet.name))


def _rank_earlier(db: Db, sheet: StagedSheet) -> None:
    """A verdict of format 1 lists no faulty controls, but has the checks that they failed."""
    rules = from_text(latest_judgement(db, sheet.name).judgement, Judgement).rules
    rank(db, sheet, {rule.arm for rule in rules if rule.section == "checks" and rule.holds is False})


def rank_earlier_sheets(service: Service) -> None:
    """Those that an earlier version decided, before the service takes a request."""
    after = 0
    while True:
        with service.write() as db:
            if not (sheets := db.scalars(_UNRANKED, {"after": after}).all()):
                return
            for sheet in sheets:
                contained(db, sheet, "rank its scores", partial(_rank_earlier, db, sheet))
            after = sheets[-1].id
