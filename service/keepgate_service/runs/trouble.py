"""Work that has stuck or costs far more than was planned. The owner is told once; nothing is cancelled."""

from decimal import Decimal

from sqlalchemy import bindparam, select

from keepgate.display import dollars, duration
from keepgate_service.context import Db
from keepgate_service.errors import Conflict
from keepgate_service.models import Claim, Run, StagedSheet
from keepgate_service.runs import leases
from keepgate_service.store.sheets import find_sheet

OVERRUN = 3
"""How many times its estimate is far past it."""
# Nobody needs telling about less, however small the estimate.
LEAST_OVERRUN_SECONDS = 60
_OPEN_CLAIMS = select(Claim).where(Claim.sheet == bindparam("name"), Claim.closed.is_(None))


def _stall(db: Db, claim: Claim) -> str | None:
    if claim.blocked_by:
        return f"the results of {claim.pod_name} wait, since the service has no room ({claim.blocked_by})"
    quiet = claim.seconds - claim.progress_seconds
    if quiet >= db.service.settings.stall_seconds:
        return f"it has stalled: {claim.pod_name} has made no progress for {duration(quiet)}"
    return None


def _overrun(db: Db, sheet: StagedSheet) -> str | None:
    minutes, usd = (Decimal(str(sheet.cost[key])) for key in ("gpu_minutes", "usd"))
    # On the host, no GPU minutes is simply true, and says nothing of how long it will take.
    is_timed = minutes > 0 or sheet.device != "host"
    is_over = (is_timed and sheet.seconds > OVERRUN * 60 * minutes) or sheet.usd > OVERRUN * usd
    if is_over and sheet.seconds >= min(LEAST_OVERRUN_SECONDS, db.service.settings.stall_seconds):
        return f"it is far past its estimate of {duration(float(60 * minutes))} and {dollars(usd)}"
    return None


def _with_cost(db: Db, sheet: StagedSheet, claim: Claim, trouble: str) -> str:
    run = db.scalar(select(Run.id).where(Run.sheet == sheet.name, Run.claim == claim.id).order_by(Run.id))
    log = f"`keepgate run {run} --log` shows its live log, and " if run else ""
    return (
        f"{trouble}. So far it has taken {duration(sheet.seconds)} and cost {dollars(sheet.usd)}; "
        f"{log}`keepgate stop {sheet.name}` stops it"
    )


def trouble_of(db: Db, sheet: StagedSheet) -> str | None:
    if sheet.fault or sheet.judge_after:
        return sheet.fault
    claims = db.peek(_OPEN_CLAIMS, name=sheet.name)
    found = [(claim, _stall(db, claim)) for claim in claims] + [
        (claim, _overrun(db, sheet)) for claim in claims
    ]
    return next((_with_cost(db, sheet, claim, trouble) for claim, trouble in found if trouble), None)


def tell_owner(db: Db, sheet: StagedSheet, claim: Claim) -> None:
    stall = _stall(db, claim)
    if stall and not claim.is_stall_told:
        db.notify(f"{sheet.name} has stalled", _with_cost(db, sheet, claim, stall))
    claim.is_stall_told = bool(stall)
    if not sheet.is_overrun_told and (overrun := _overrun(db, sheet)):
        db.notify(f"{sheet.name} is far past its estimate", _with_cost(db, sheet, claim, overrun))
        sheet.is_overrun_told = True


def note_progress(claim: Claim, steps: int) -> None:
    """`steps` is the sum of how far the claim's runs have come."""
    if steps != claim.steps:
        claim.steps, claim.progress_seconds = steps, claim.seconds


def note_room(db: Db, claim: Claim, lack: str | None) -> None:
    """A worker keeps a file that has no room and tries again, until the owner stops the run."""
    held = [run for run, attempt in leases.attempts_of(db, claim) if leases.holds(attempt, run)]
    if lack and any(run.stopped_by_owner for run in held):
        raise Conflict(f"the service has no room for its files ({lack}), and the owner stopped it", "stopped")
    claim.blocked_by = lack
    for run in held:
        run.reason = lack and f"its files wait on its worker, since the service has no room ({lack})"
    tell_owner(db, find_sheet(db, claim.sheet), claim)
