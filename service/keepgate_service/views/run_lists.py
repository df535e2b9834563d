"""Finding runs: filters, and sorting by any setting or metric."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import Field, field_validator
from sqlalchemy import ColumnElement, Select, exists, select
from sqlalchemy.orm import aliased

from keepgate.canonical import decimal_text
from keepgate.sheet.model import load_sheet
from keepgate_service.context import Db
from keepgate_service.fields import Name, Phrase
from keepgate_service.models import ArmSetting, Run, StagedSheet
from keepgate_service.paging import MAX_LIMIT, Page, Stretch, ordered, page_of_parts
from keepgate_service.runs.recorded import last_checkpoints
from keepgate_service.runs.schemas import RunSummary
from keepgate_service.states import Status
from keepgate_service.store.arm_settings import has_key, settings_by_arm, stored_form
from keepgate_service.store.scores import metric_number, scores_of
from keepgate_service.store.sheets import canonicals_of, definition_named
from keepgate_service.views import suggestions
from keepgate_service.views.metrics import metrics_read
from keepgate_service.views.runs import FIELDS, STATES
from keepgate_service.views.sheets import Filter
from keepgate_service.views.stops import add_stop_reasons

FEW_SHEETS = 300
FEW_RUNS = 2000
SORTS = ("sheet", "arm", "lab", "verdict", "dataset", "status")


class Sort(NamedTuple):
    kind: str
    """`setting`, `metric` or one of SORTS."""
    name: str


class RunFilter(Filter):
    sheet: Name | None = None
    arm: Phrase | None = None
    status: Status | None = None
    sort: Phrase | None = Field(
        None,
        description=f"`metric.NAME`, `setting.NAME` or one of {', '.join(SORTS)}; `-` before it reverses it. "
        "Runs that lack the metric or setting come last.",
    )

    @property
    def sorted_by(self) -> Sort:
        return _read_sort(self.sort or "")

    @field_validator("sort")
    @classmethod
    def _is_known(cls, sort: str | None) -> str | None:
        kind, name = _read_sort(sort or "")
        if not sort or (kind in ("metric", "setting") if name else kind in SORTS):
            return sort
        raise ValueError(f"sort by `metric.NAME`, `setting.NAME` or one of {', '.join(SORTS)}")


def _read_sort(sort: str) -> Sort:
    kind, _, name = sort.removeprefix("-").partition(".")
    return Sort(kind, name)


def narrowed[*Columns](db: Db, query: Select[*Columns], wanted: RunFilter) -> Select[*Columns]:
    for name, value in wanted.equalities("sheet", "arm", "status").items():
        column = getattr(Run, name)
        if _has_better_index(db, wanted, name, column == value):
            column = column + ""
        query = query.where(column == value)
    for setting in map(stored_form, wanted.setting):
        sheets = select(ArmSetting.sheet).where(ArmSetting.setting == setting)
        query = _within(db, query, sheets, _is_of_run(ArmSetting))
    if wanted.q:
        sheets = select(StagedSheet.name).where(wanted.text_matches())
        query = _within(db, query, sheets, StagedSheet.name == Run.sheet)
    return query


def _has_better_index(db: Db, wanted: RunFilter, name: str, condition: ColumnElement[bool]) -> bool:
    """Whether to keep SQLite from this column's index. A common value is met soonest in the list's order."""
    if wanted.sheet:
        return name != "sheet"
    return wanted.sorted_by.kind not in ("", name) and _is_common(db, select(Run.id).where(condition))


def _is_of_run(setting: type[ArmSetting]) -> ColumnElement[bool]:
    return (setting.sheet == Run.sheet) & (setting.arm == Run.arm)


def _is_common(db: Db, runs: Select[Any]) -> bool:
    return db.ask(runs.with_only_columns(Run.id).offset(FEW_RUNS).limit(1)).first() is not None


def _within[*Columns](
    db: Db, query: Select[*Columns], sheets: Select[str], joined: ColumnElement[bool]
) -> Select[*Columns]:
    """SQLite cannot tell a rare match, best looked up by sheet, from a common one, best met in list order."""
    names = db.scalars(sheets.limit(FEW_SHEETS)).all()
    query = query.where(sheets.where(joined).exists())
    return query.where(Run.sheet.in_(names)) if len(names) < FEW_SHEETS else query


def _by_setting(query: Select[Any], name: str) -> list[Stretch]:
    own, other = aliased(ArmSetting), aliased(ArmSetting)
    # A list has a row for each item, and sorts by the least.
    lesser = exists().where(other.sheet == own.sheet, other.arm == own.arm, other.setting < own.setting)
    having = query.join(own, _is_of_run(own)).where(has_key(own, name), ~lesser.where(has_key(other, name)))
    lacking = query.where(~exists().where(_is_of_run(other), has_key(other, name)))
    return [Stretch(having, [own.setting, own.sheet, own.arm]), Stretch(lacking)]


def _by_metric(db: Db, query: Select[Any], name: str) -> list[Stretch]:
    """A value that is not finite is no score, so it comes last with those that are missing."""
    value = metric_number(name)
    having = Stretch(query.where(value.is_not(None)), [value])
    # A few runs are soonest found and then sorted, and many are soonest met in their scores' order.
    if _is_common(db, query):
        score = scores_of(name).c
        having = Stretch(query.where(score.run == Run.id), [score.value], score.run)
    return [having, Stretch(query.where(value.is_(None)))]


def _parts(db: Db, query: Select[Any], wanted: RunFilter) -> list[Stretch]:
    kind, name = wanted.sorted_by
    query = narrowed(db, query, wanted)
    if kind == "setting":
        suggestions.check_setting(db, "sort", name)
        return _by_setting(query, name)
    if kind == "metric":
        suggestions.check_metric(db, "sort", name)
        return _by_metric(db, query, name)
    return [Stretch(query, [getattr(Run, kind)] if kind else [])]


def _is_descending(wanted: RunFilter) -> bool:
    """Newest first, but one sheet's runs come in the sheet's own order."""
    if wanted.sort:
        return wanted.sort.startswith("-")
    return wanted.order == "newest" if wanted.sheet else wanted.order != "oldest"


def _explain_nothing(db: Db, wanted: RunFilter) -> None:
    suggestions.check_names(db, sheet=wanted.sheet)
    suggestions.check_filter(db, wanted.lab, wanted.dataset, wanted.setting)
    if not wanted.sheet:
        suggestions.check_names(db, arm=wanted.arm)
    elif wanted.arm and wanted.arm not in (arms := definition_named(db, wanted.sheet).arms):
        suggestions.refuse("arm", f"arm of {wanted.sheet}", wanted.arm, arms)


def list_runs(db: Db, wanted: RunFilter) -> Page[RunSummary]:
    return Page[RunSummary].model_validate(plain_page(db, wanted))


def plain_page(db: Db, wanted: RunFilter) -> dict[str, Any]:
    """In plain values, which take half as long to send as models do to make and send."""
    rows, cursor = page_of_parts(db, _parts(db, STATES, wanted), Run.id, wanted, _is_descending(wanted))
    if not rows:
        _explain_nothing(db, wanted)
    sheets = sheets_of(db, rows)
    runs = described(db, rows, sheets)
    for run in runs:
        run["metrics_read"] = _metrics_read(sheets[run["sheet"]], run["arm"])
    return {"items": runs, "next_cursor": cursor}


@lru_cache(maxsize=MAX_LIMIT)
def _metrics_read(canonical: str, arm: str) -> list[str]:
    return metrics_read(load_sheet(canonical), arm)


def all_ids(db: Db, wanted: RunFilter) -> list[int]:
    """Of every run that matches, in the list's order."""
    parts = _parts(db, select(Run.id), wanted)
    ids = [number for part in parts for number in db.scalars(ordered(part, Run.id, _is_descending(wanted)))]
    if not ids:
        _explain_nothing(db, wanted)
    return ids


def sheets_of(db: Db, rows: Sequence[Any]) -> dict[str, str]:
    return canonicals_of(db, {row.sheet for row in rows})


def described(db: Db, rows: Sequence[Any], sheets: Mapping[str, str]) -> list[dict[str, Any]]:
    """Rows of `STATES`, each with its settings and the step that its metrics are from."""
    runs = [dict(zip(FIELDS, row, strict=False)) for row in rows]
    add_stop_reasons(db, runs)
    steps = last_checkpoints(db, [run["id"] for run in runs if run["status"] != Status.FINISHED])
    for run in runs:
        run["verdict"], run["usd"] = run["verdict"] or None, decimal_text(run["usd"])
        run["settings"], run["varied"] = settings_by_arm(sheets[run["sheet"]])[run["arm"]]
        run["metrics_step"] = steps.get(run["id"], run["last_step"])
    return runs
