"""What is shown of one run."""

from pathlib import PurePosixPath

from sqlalchemy import bindparam, select

from keepgate.entries.causes import with_reason
from keepgate.sheet.model import load_sheet
from keepgate_service.context import Db
from keepgate_service.errors import NotFound
from keepgate_service.models import Checkpoint, LedgerEntry, Revision, Run, StagedSheet
from keepgate_service.runs.records import attempts_by_run
from keepgate_service.runs.schemas import RunState, RunView
from keepgate_service.store.ledger import data_of
from keepgate_service.store.sheets import CURRENT_REVISION, definition_named
from keepgate_service.views.stops import add_stop_reasons

FIELDS = tuple(RunState.model_fields)
STATES = select(*(getattr(Run, field) for field in FIELDS))
_RUN = select(Run).where(Run.id == bindparam("run"))
_IN_FULL = (
    STATES.add_columns(Run.record_entry, LedgerEntry.line, Revision.canonical)
    .join(StagedSheet, StagedSheet.name == Run.sheet)
    .join(Revision, CURRENT_REVISION)
    .outerjoin(LedgerEntry, LedgerEntry.seq == Run.record_entry)
    .where(Run.id == bindparam("run"))
)
_POINTS = (
    select(Checkpoint.step, Checkpoint.metrics, Checkpoint.cell_counts)
    .where(Checkpoint.run == bindparam("run"))
    .order_by(Checkpoint.step)
)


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


def run_view(db: Db, number: int) -> RunView:
    if not (run := db.ask(_IN_FULL, run=number).first()):
        raise _no_run(number)
    if run.line:
        record = with_reason(data_of(run.line))
        attempts = record["attempts"] = list(map(with_reason, record["attempts"]))
    else:
        record = None
        attempts = [
            with_reason(each.model_dump(mode="json")) for each in attempts_by_run(db, [run.id])[run.id]
        ]
    checkpoints = db.ask(_POINTS, run=run.id).all()
    state = dict(zip(FIELDS, run, strict=False))
    add_stop_reasons(db, [state])
    return RunView(
        **state,
        config=load_sheet(run.canonical).arm(run.arm).config,
        metrics_step=checkpoints[-1].step if checkpoints else None,
        checkpoints=checkpoints,
        attempts=attempts,
        record=record,
        record_entry=run.record_entry,
    )
