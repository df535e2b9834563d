"""What is shown of runs."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from pydantic import Field
from sqlalchemy import ColumnElement, Select, bindparam, exists, select
from sqlalchemy.orm import InstrumentedAttribute, aliased

from keepgate.entries.causes import worded
from keepgate_kernels.trainers import TRAINERS
from keepgate_service.context import Db, Service
from keepgate_service.errors import NotFound
from keepgate_service.fields import Name, Phrase
from keepgate_service.models import ArmSetting, Checkpoint, LedgerEntry, Run, StagedSheet, Status
from keepgate_service.paging import MAX_LIMIT, Page, page
from keepgate_service.runs.records import attempts_by_run
from keepgate_service.runs.schemas import RunSummary, RunView
from keepgate_service.store.arm_settings import has_key, stored_form
from keepgate_service.store.ledger import data_of
from keepgate_service.store.sheets import definition_named
from keepgate_service.views.sheets import Filter

FEW_SHEETS = 300
FEW_RUNS = 5000
FIELDS = tuple(RunSummary.model_fields)
_SUMMARIES = select(*(getattr(Run, field) for field in FIELDS))
# Building a statement takes longer than running it, so those of the busiest routes are built once.
_RUN = select(Run).where(Run.id == bindparam("run"))
_POINTS = (
    select(Checkpoint.step, Checkpoint.metrics, Checkpoint.cell_counts)
    .where(Checkpoint.run == bindparam("run"))
    .order_by(Checkpoint.step)
)
_LINE = select(LedgerEntry.line).where(LedgerEntry.seq == bindparam("seq"))


class RunFilter(Filter):
    sheet: Name | None = None
    status: Status | None = None
    sort: Phrase | None = Field(None, pattern=r"^-?(sheet|lab|verdict|dataset|status|setting\.[^=\x00]+)$")


def find_run(db: Db, number: int) -> Run:
    if run := db.scalar(_RUN, {"run": number}):
        return run
    raise NotFound(f"there is no run {number}; `keepgate runs` shows those that there are")


def _narrowed(db: Db, query: Select[Any], wanted: RunFilter) -> Select[Any]:
    for name, value in wanted.equalities("sheet", "status").items():
        column = getattr(Run, name)
        # A common value is met soonest in the list's own order, so keep SQLite from that value's index.
        if wanted.sort and wanted.sort.removeprefix("-") != name and _is_common(db, column == value):
            column = column + ""
        query = query.where(column == value)
    for setting in map(stored_form, wanted.setting):
        sheets = select(ArmSetting.sheet).where(ArmSetting.setting == setting)
        query = _within(db, query, sheets, (ArmSetting.sheet == Run.sheet) & (ArmSetting.arm == Run.arm))
    if wanted.q:
        query = _within(
            db, query, select(StagedSheet.name).where(wanted.text_matches()), StagedSheet.name == Run.sheet
        )
    return query


def _is_common(db: Db, condition: ColumnElement[bool]) -> bool:
    return db.scalar(select(Run.id).where(condition).offset(FEW_RUNS).limit(1)) is not None


def _within(db: Db, query: Select[Any], sheets: Select[str], joined: ColumnElement[bool]) -> Select[Any]:
    """SQLite cannot tell a rare match, best looked up by sheet, from a common one, best met in list order."""
    names = db.scalars(sheets.limit(FEW_SHEETS)).all()
    query = query.where(sheets.where(joined).exists())
    return query.where(Run.sheet.in_(names)) if len(names) < FEW_SHEETS else query


def list_runs(db: Db, wanted: RunFilter) -> Page[RunSummary]:
    """Newest first, but one sheet's runs come in the sheet's own order."""
    if wanted.sheet and not wanted.order:
        wanted = wanted.model_copy(update={"order": "oldest"})
    query = _narrowed(db, _SUMMARIES, wanted)
    columns: list[InstrumentedAttribute[str]] = []
    if key := (wanted.sort or "").partition(".")[2]:
        own, other = aliased(ArmSetting), aliased(ArmSetting)
        query = query.join(own, (own.sheet == Run.sheet) & (own.arm == Run.arm)).add_columns(own.setting)
        # A list has a row for each item, and sorts by the least.
        lesser = exists().where(other.sheet == own.sheet, other.arm == own.arm, other.setting < own.setting)
        query = query.where(has_key(own, key), ~lesser.where(has_key(other, key)))
        columns = [own.setting, own.sheet, own.arm]
    rows, cursor = page(db, query, Run.id, wanted, wanted.sort, columns)
    return Page[RunSummary](items=[dict(zip(FIELDS, row, strict=False)) for row in rows], next_cursor=cursor)


def run_view(db: Db, run: Run) -> RunView:
    line = run.record_entry and db.scalar(_LINE, {"seq": run.record_entry})
    if line:
        record = worded(data_of(line))
        attempts = record["attempts"] = list(map(worded, record["attempts"]))
    else:
        record = None
        attempts = [worded(each.model_dump(mode="json")) for each in attempts_by_run(db, [run.id])[run.id]]
    return RunView(
        **{field: getattr(run, field) for field in FIELDS},
        config=definition_named(db, run.sheet).arm(run.arm).config,
        checkpoints=db.execute(_POINTS, {"run": run.id}).all(),
        attempts=attempts,
        record=record,
        record_entry=run.record_entry,
    )


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def runs_csv(service: Service, wanted: RunFilter) -> Iterator[str]:
    """Every matching run, a page at a time, with a column for each metric that its trainer reports."""
    with service.read() as db:
        commands = _narrowed(db, select(Run.sheet), wanted).where(Run.trainer.not_in(TRAINERS)).distinct()
        declared = [definition_named(db, name).metrics or () for name in db.scalars(commands).all()]
    fields = [field for field in FIELDS if field != "metrics"]
    known = [trainer.metrics for trainer in TRAINERS.values()] + declared
    metrics = list(dict.fromkeys(name for names in known for name in names))
    rows: list[list[object]] = [
        [*fields, *(f"metric_{name}" if name in fields else name for name in metrics)]
    ]
    wanted = wanted.model_copy(update={"limit": MAX_LIMIT})
    while True:
        with service.read() as db:
            found = list_runs(db, wanted)
        for run in found.model_dump(mode="json")["items"]:
            rows.append([*(_as_text(run[field]) for field in fields), *map(run["metrics"].get, metrics)])
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        yield text.getvalue()
        if found.next_cursor is None:
            return
        rows, wanted.cursor = [], found.next_cursor
