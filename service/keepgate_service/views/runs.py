"""What is shown of one run."""

from pathlib import PurePosixPath

from sqlalchemy import bindparam, select

from keepgate.entries.causes import with_reason
from keepgate_service.context import Db
from keepgate_service.errors import NotFound
from keepgate_service.models import Checkpoint, LedgerEntry, Run
from keepgate_service.runs.records import attempts_by_run
from keepgate_service.runs.schemas import RunState, RunView
from keepgate_service.store.ledger import data_of
from keepgate_service.store.sheets import definition_named
from keepgate_service.views.stops import add_stop_reasons

FIELDS = tuple(RunState.model_fields)
# Building a statement takes longer than running it, so those of the busiest routes are built once.
_RUN = select(Run).where(Run.id == bindparam("run"))
_POINTS = (
    select(Checkpoint.step, Checkpoint.metrics, Checkpoint.cell_counts)
    .where(Checkpoint.run == bindparam("run"))
    .order_by(Checkpoint.step)
)
_LINE = select(LedgerEntry.line).where(LedgerEntry.seq == bindparam("seq"))


def find_run(db: Db, number: int) -> Run:
    if run := db.scalar(_RUN, {"run": number}):
        return run
    raise NotFound(f"there is no run {number}; `keepgate runs` shows those that there are")


def model_suffix(db: Db, run: Run) -> str:
    """A program's model is one of its outputs, whose extension says how to open it."""
    if definition_named(db, run.sheet).kind == "built_in":
        return ".safetensors"
    outputs = (run_view(db, run).record or {}).get("outputs", {})
    names = (name for name, digest in outputs.items() if digest == run.model_digest)
    return "".join(PurePosixPath(next(names, "")).suffixes) or ".model"


def run_view(db: Db, run: Run) -> RunView:
    line = run.record_entry and db.scalar(_LINE, {"seq": run.record_entry})
    if line:
        record = with_reason(data_of(line))
        attempts = record["attempts"] = list(map(with_reason, record["attempts"]))
    else:
        record = None
        attempts = [
            with_reason(each.model_dump(mode="json")) for each in attempts_by_run(db, [run.id])[run.id]
        ]
    checkpoints = db.execute(_POINTS, {"run": run.id}).all()
    state = {field: getattr(run, field) for field in FIELDS}
    add_stop_reasons(db, [state])
    return RunView(
        **state,
        config=definition_named(db, run.sheet).arm(run.arm).config,
        metrics_step=checkpoints[-1].step if checkpoints else None,
        checkpoints=checkpoints,
        attempts=attempts,
        record=record,
        record_entry=run.record_entry,
    )
