"""What the owner can do to runs that have started: stop them, and retry them."""

from sqlalchemy import select, update

from keepgate.entries.causes import cause
from keepgate.entries.releases import Retried, Stopped
from keepgate_service.context import Db
from keepgate_service.errors import Conflict
from keepgate_service.models import NO_VERDICT, Claim, Run, SliceUse, StagedSheet
from keepgate_service.releases import gate
from keepgate_service.releases.releasing import take_slice
from keepgate_service.runs import leases, records, verdicts
from keepgate_service.runs.queue import retryable
from keepgate_service.states import OPEN, SheetState, Status
from keepgate_service.store import keys
from keepgate_service.store.accounts import Caller
from keepgate_service.store.ledger import append
from keepgate_service.store.scores import unrank
from keepgate_service.store.sheets import definition_of, find_sheet, move, terms_of, used_release


def _runs(db: Db, name: str, statuses: tuple[Status, ...], only: int | None) -> list[Run]:
    query = select(Run).where(Run.sheet == name, Run.status.in_(statuses)).order_by(Run.id)
    return list(db.scalars(query if only is None else query.where(Run.id == only)))


def stop(db: Db, caller: Caller, name: str, reason: str | None, only: int | None = None) -> StagedSheet:
    """Stop a sheet's runs, or only one. A run in a worker's hands is told so in its next heartbeat."""
    caller.require("owner")
    sheet = find_sheet(db, name)
    if sheet.state == SheetState.CONFIRMING and only is None and not sheet.judge_after:
        append(db, caller.name, name, Stopped(runs=[], reason=reason))
        for claim in db.scalars(select(Claim).where(Claim.sheet == name, Claim.closed.is_(None))).all():
            leases.close_confirmation(db, caller.name, claim, leases.GAVE_BACK, cause("owner_stopped"))
        # Closing a claim that had opened the slice may have concluded it already.
        if not sheet.judge_after:
            verdicts.conclude(db, caller.name, sheet, [])
        return sheet
    if not (runs := _runs(db, name, OPEN, only)):
        remedy = (
            f"; `keepgate revoke {name}` takes back its release" if sheet.state == SheetState.RELEASED else ""
        )
        what = f"{name} is {sheet.state}, with no run to stop" if only is None else f"run {only} has ended"
        raise Conflict(what + remedy, "nothing_to_stop")
    append(db, caller.name, name, Stopped(runs=[run.id for run in runs], reason=reason))
    for run in runs:
        run.stopped_by_owner = True
    records.seal(db, caller.name, sheet, {run: Status.STOPPED for run in runs if run.status == Status.QUEUED})
    verdicts.advance(db, sheet)
    return sheet


def retry(db: Db, unlocked: keys.Unlocked, name: str, only: int | None = None) -> StagedSheet:
    """Give a sheet's failed runs, or only one, three more attempts. Its verdict is then worked out anew."""
    sheet = find_sheet(db, name)
    runs = _runs(db, name, (Status.FAILED,), only)
    if sheet.judge_after:
        raise Conflict(f"{name} is being judged; try again once it has its verdict", "being_judged")
    if sheet.state == SheetState.CONFIRMING or sheet.slice_scored:
        raise Conflict(f"{name} has gone on to its fresh slice, which is scored once", "slice_scored")
    if not runs and (
        only is not None
        or not db.scalar(select(StagedSheet.id).where(StagedSheet.id == sheet.id, retryable()))
    ):
        what = f"{name} has no failed run" if only is None else f"run {only} has not failed"
        raise Conflict(f"{what}; a run that finished is never run again", "nothing_to_retry")
    gate.check(gate.RETRY, gate.Case(db, sheet, unlocked.caller))

    release = used_release(db, name)
    terms = terms_of(release)
    # The verdict freed an unopened slice, and another sheet may have it by now.
    if not db.scalar(select(SliceUse.slice).where(SliceUse.sheet == name)):
        terms = terms.model_copy(update={"slice": take_slice(db, definition_of(db, sheet))})
    signed = keys.sign_release(db, unlocked, terms)
    release.signed = signed.model_dump_json()
    append(db, unlocked.caller.name, name, Retried(runs=[run.id for run in runs], release=signed))

    for run in runs:
        run.status, run.claim, run.failures = Status.QUEUED, None, 0
        run.ended_at = run.record_entry = run.reason = None
    unrank(db, sheet)
    db.execute(update(Run).where(Run.sheet == name).values(verdict=NO_VERDICT, standing=None))
    sheet.verdict, sheet.standing, sheet.confirm_failures = NO_VERDICT, None, 0
    move(db, sheet, SheetState.RUNNING if runs else SheetState.CONFIRMING)
    verdicts.advance(db, sheet)
    db.wake(sheet.device)
    return sheet
