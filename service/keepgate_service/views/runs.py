"""What is shown of one run."""

from collections.abc import Sequence
from operator import itemgetter
from pathlib import PurePosixPath
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Text, bindparam, cast, func, select

from keepgate.entries.causes import with_reason
from keepgate.sheet.model import load_sheet
from keepgate.structs import as_json
from keepgate_service.context import Db, Service
from keepgate_service.errors import NotFound
from keepgate_service.models import Checkpoint, LedgerEntry, Revision, Run, StagedSheet
from keepgate_service.runs.records import attempts_by_run
from keepgate_service.runs.schemas import RunState, RunView
from keepgate_service.states import Status
from keepgate_service.store.ledger import data_of
from keepgate_service.store.sheets import CURRENT_REVISION, definition_named
from keepgate_service.views.stops import add_stop_reasons

FIELDS = tuple(RunState.model_fields)
STATES = select(*(getattr(Run, field) for field in FIELDS))
_RUN = select(Run).where(Run.id == bindparam("run"))
# The checkpoints come as one text, in no order, so that a single statement has all of a finished run.
_POINT = (
    '{"step":' + cast(Checkpoint.step, Text)
    + ',"metrics":' + cast(Checkpoint.metrics, Text)
    + ',"cell_counts":' + func.coalesce(cast(Checkpoint.cell_counts, Text), "null")
    + "}"
)  # fmt: skip
_POINTS = select(func.aggregate_strings(_POINT, ",")).where(Checkpoint.run == Run.id).scalar_subquery()
_IN_FULL = (
    STATES.add_columns(Run.record_entry, LedgerEntry.line, Revision.canonical, _POINTS.label("points"))
    .join(StagedSheet, StagedSheet.name == Run.sheet)
    .join(Revision, CURRENT_REVISION)
    .outerjoin(LedgerEntry, LedgerEntry.seq == Run.record_entry)
    .where(Run.id == bindparam("run"))
)
_FINISHED = _IN_FULL.where(Run.status == Status.FINISHED, Run.record_entry.is_not(None))


def _no_run(number: int) -> NotFound:
    return NotFound(f"there is no run {number}; `keepgate runs` shows those that there are")


def find_run(db: Db, number: int) -> Run:
    if run := db.scalar(_RUN, {"run": number}):
        return run
    raise _no_run(number)


def model_suffix(db: Db, run: Run) -> str:
    """A program's model is one of its outputs, whose extension says how to open it."""
    if definition_named(db, run.sheet).kind == "built_in":
        return ".safetensors"
    outputs = (run_view(db, run.id).record or {}).get("outputs", {})
    names = (name for name, digest in outputs.items() if digest == run.model_digest)
    return "".join(PurePosixPath(next(names, "")).suffixes) or ".model"


def read_run(service: Service, number: int) -> RunView:
    """A single statement needs no transaction, which on PostgreSQL saves two round trips of three."""
    with service.connect() as connection:
        if run := connection.execute(_FINISHED, {"run": number}).first():
            return _view(run, dict(zip(FIELDS, run, strict=False)))
    with service.read() as db:
        return run_view(db, number)


def run_view(db: Db, number: int) -> RunView:
    if not (run := db.ask(_IN_FULL, run=number).first()):
        raise _no_run(number)
    state = dict(zip(FIELDS, run, strict=False))
    add_stop_reasons(db, [state])
    attempts = () if run.line else attempts_by_run(db, [number])[number]
    return _view(run, state, [with_reason(as_json(each)) for each in attempts])


def _view(run: Any, state: dict[str, Any], attempts: Sequence[dict[str, Any]] = ()) -> RunView:
    """`attempts` are those of a run that has no record to give them."""
    record = with_reason(data_of(run.line)) if run.line else None
    if record:
        attempts = record["attempts"] = list(map(with_reason, record["attempts"]))
    checkpoints = sorted(from_json(f"[{run.points or ''}]"), key=itemgetter("step"))
    return RunView(
        **state,
        config=load_sheet(run.canonical).arm(run.arm).config,
        metrics_step=checkpoints[-1]["step"] if checkpoints else None,
        checkpoints=checkpoints,
        attempts=attempts,
        record=record,
        record_entry=run.record_entry,
    )
