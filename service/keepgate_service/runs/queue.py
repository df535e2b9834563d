"""The queue of record: which sheets have work to give, and to whom."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, bindparam, exists, func, select
from sqlalchemy.exc import OperationalError

from keepgate.protocol import TrainerOffer
from keepgate.sheet.model import Sheet
from keepgate_service.context import Db
from keepgate_service.models import Claim, Hold, Pod, Release, Run, StagedSheet, Tag
from keepgate_service.releases import gate, holds
from keepgate_service.states import LIVE, SheetState, Status
from keepgate_service.store import faults
from keepgate_service.store.sheets import definition_of

MOST_ATTEMPTS = 3


def most_runs(pod: Pod, definition: Sheet, trainer: str) -> int:
    """How many of this trainer's runs the pod takes at once; 0 if it does not have the pinned code."""
    offers = (TrainerOffer.model_construct(**offer) for offer in pod.trainers)
    return max((offer.most_runs for offer in offers if offer.covers(definition, trainer)), default=0)


def has_work() -> ColumnElement[bool]:
    queued = exists().where(Run.sheet == StagedSheet.name, Run.status == Status.QUEUED)
    claimed = exists().where(Claim.sheet == StagedSheet.name, Claim.closed.is_(None))
    return StagedSheet.state.in_(LIVE) & (
        (StagedSheet.state == SheetState.RELEASED)
        | queued
        | ((StagedSheet.state == SheetState.CONFIRMING) & ~claimed & StagedSheet.judge_after.is_(None))
    )


def is_ready() -> ColumnElement[bool]:
    """Of a sheet joined with its releases: it has work, and is not plainly held. The gate has the last word.

    This spares the gate a look at every held sheet whenever an idle pod asks.
    """
    tagged = (
        exists().where(Tag.sheet == StagedSheet.name, func.lower(Tag.tag) == Hold.tag).correlate_except(Tag)
    )
    may_be_waived = (Hold.entry < Release.entry) & ~Release.signed.contains('"waived":[]')
    held = exists().where((Hold.tag == holds.EVERYTHING) | tagged, ~may_be_waived).correlate_except(Hold)
    return Release.voided.is_(None) & has_work() & ~held


def retryable() -> ColumnElement[bool]:
    """Once a sheet's fresh rules have been scored, its verdict is final."""
    training = select(Run.sheet).where(Run.status == Status.FAILED)
    scoring = select(StagedSheet.name).where(StagedSheet.confirm_failures >= MOST_ATTEMPTS).correlate(None)
    return StagedSheet.name.in_(training.union_all(scoring)) & ~StagedSheet.slice_scored


_QUEUED_CODE = (
    select(Run.trainer, Run.code_digest)
    .where(Run.sheet == bindparam("name"), Run.status == Status.QUEUED)
    .distinct()
    .order_by(Run.trainer)
)
_WITH_WORK = select(StagedSheet.id).where(StagedSheet.name == bindparam("name"), has_work())


def wanted_code(db: Db, sheet: StagedSheet) -> dict[str, str]:
    """The trainers, with their code digests, that the sheet's unclaimed work needs."""
    if sheet.state == SheetState.RUNNING:
        return dict(db.ask(_QUEUED_CODE, name=sheet.name).all())
    if sheet.state in LIVE and db.ask(_WITH_WORK, name=sheet.name).first():
        definition = definition_of(db, sheet)
        return {arm.trainer: arm.code_digest for arm in map(definition.arm, definition.arms)}
    return {}


_READY = (
    select(StagedSheet)
    .join(Release)
    .where(StagedSheet.device.in_(bindparam("devices")), is_ready())
    .where(StagedSheet.fault_at.is_(None) | (StagedSheet.fault_at <= bindparam("rested")))
    .order_by(Release.id)
)


def ready_sheets(db: Db, pod: Pod) -> Sequence[StagedSheet]:
    """Those that may have work for the pod's devices, in the order of their releases."""
    rested = db.now - faults.PAUSE
    sheets = db.scalars(_READY, {"devices": pod.devices, "rested": rested}).all()
    # While the service was out, no worker could bring results that it had failed to take.
    return [sheet for sheet in sheets if not sheet.fault or db.service.steady_since <= rested]


def trainer_for(db: Db, pod: Pod, sheet: StagedSheet) -> str | None:
    """The trainer with which the pod can work on the sheet, if the gate lets it."""
    wanted = wanted_code(db, sheet)
    trainers = [trainer for trainer in wanted if most_runs(pod, definition_of(db, sheet), trainer)]
    able = len(trainers) == len(wanted) if sheet.state == SheetState.CONFIRMING else bool(trainers)
    return trainers[0] if able and not gate.refusal(gate.START, gate.Case(db, sheet)) else None


def may_have_work(db: Db, pod: Pod) -> bool:
    """Whether a claim is worth the write lock. It is if a sheet gives an error, to set that sheet aside."""
    sheets = ready_sheets(db, pod)
    try:
        return any(trainer_for(db, pod, sheet) for sheet in sheets)
    except OperationalError:
        raise
    except Exception:
        return True
