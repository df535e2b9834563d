"""Only one training of a run counts, and a score stands once it has been reported.

An attempt carries an earlier one's training on only through its snapshot. Whatever was scored beyond that is
set aside: it stays with the attempt that reported it, for all to see, and decides nothing.

A last score is never set aside. If its worker is lost before it has brought the model, another attempt trains
the model again, and that model is taken only if it has the same score.
"""

from sqlalchemy import bindparam, delete, select

from keepgate.entries.causes import EndCause, cause
from keepgate.rules.results import Scores, exact
from keepgate.sheet.model import Sheet
from keepgate_service.context import Db
from keepgate_service.models import Attempt, Checkpoint, Claim, Run, StagedSheet
from keepgate_service.states import Status
from keepgate_service.store.sheets import definition_named
from keepgate_service.store.slices import has_opened_slice

_POINTS = (
    select(Checkpoint.step, Checkpoint.metrics).filter_by(run=bindparam("run")).order_by(Checkpoint.step)
)
_POINT = select(Checkpoint.step).filter_by(run=bindparam("run"), step=bindparam("step"))


def is_scored(db: Db, run: Run) -> bool:
    return db.ask(_POINT, run=run.id, step=run.last_step).first() is not None


def has_score_to_keep(db: Db, run: Run) -> bool:
    """A built-in trainer would only give its last score again. Other code could try for a better one."""
    return definition_named(db, run.sheet).kind != "built_in" and is_scored(db, run)


def owes_model(db: Db, claim: Claim) -> bool:
    """Whether the claim holds a run that has its last score, and whose trainer may not give it again."""
    held = select(Run).where(Run.sheet == claim.sheet, Run.status == Status.RUNNING, Run.claim == claim.id)
    return any(has_score_to_keep(db, run) for run in db.scalars(held).all())


def changed_score(sheet: Sheet, first: Scores, again: Scores) -> EndCause | None:
    """How a second training's last score differs from the first, in anything that a verdict rests on.

    A timing never repeats, so the first one stands.
    """
    for name in sorted(sheet.metrics_read.difference(*(facts.timed for facts in sheet.trainers.values()))):
        if (before := first.metrics.get(name)) != (now := again.metrics.get(name)):
            return cause("model_lost", result=f"{name} = {now}, not {before}")
    if first.by_row != again.by_row:
        return cause("model_lost", result="other results by row")
    return None


def has_diverged(db: Db, run: Run) -> bool:
    recorded = db.ask(_POINTS, run=run.id).all()
    return any(exact(value) is None for _, metrics in recorded for value in metrics.values())


def has_seen_slice(db: Db, sheet: StagedSheet) -> bool:
    """Whether code that is not Keepgate's has been given the sheet's slice, which it gets only once."""
    return definition_named(db, sheet.name).kind != "built_in" and has_opened_slice(db, sheet.name)


def take_over(db: Db, run: Run) -> None:
    """For a run that has just been claimed again."""
    if not is_scored(db, run):
        _set_aside(db, run, after=run.snapshot_step if run.snapshot else -1)


def start_over(db: Db, run: Run, attempt: Attempt) -> None:
    """For an attempt that was given a snapshot, but has begun again from nothing."""
    run.snapshot, run.snapshot_step, attempt.resumed_from = None, 0, None
    _set_aside(db, run, after=-1)


def _set_aside(db: Db, run: Run, after: int) -> None:
    points = db.ask(_POINTS, run=run.id).all()
    kept = [point for point in points if point.step <= after]
    run.step, run.metrics = min(max(0, after), run.last_step), kept[-1].metrics if kept else {}
    if aside := [point._asdict() for point in points[len(kept) :]]:
        before = db.get_one(Attempt, (run.id, run.attempt - 1))
        before.set_aside = aside + (before.set_aside or [])
        # The database lets a checkpoint go only from a run that is being tried again.
        db.flush()
        db.execute(delete(Checkpoint).where(Checkpoint.run == run.id, Checkpoint.step > after))
