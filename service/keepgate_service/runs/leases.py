"""How attempts are kept alive, and how they end."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Row, bindparam, func, select

from keepgate.entries.causes import EndCause, explained_in, explanation
from keepgate.entries.runs import AttemptEnded
from keepgate.ledger import SERVICE
from keepgate_service.context import Db
from keepgate_service.models import Attempt, Claim, Run, StagedSheet
from keepgate_service.runs import costs, records, trainings, verdicts
from keepgate_service.runs.queue import MOST_ATTEMPTS
from keepgate_service.states import SheetState, Status
from keepgate_service.store import faults
from keepgate_service.store.ledger import append
from keepgate_service.store.sheets import find_sheet

LAPSED = "lapsed"
GAVE_BACK = "gave_back"
ERROR = "error"
DONE = "done"

Ended = tuple[Run, Attempt, dict[str, Any]]
"""An attempt with its ending, in the shape of `protocol.Ending`, and with any `cause`."""

_ATTEMPTS = (
    select(Run, Attempt).join(Attempt).where(Attempt.claim == bindparam("claim")).order_by(Attempt.run)
)
_UNENDED = select(Attempt.run).where(Attempt.claim == bindparam("claim"), Attempt.outcome.is_(None)).limit(1)


def attempts_of(db: Db, claim: Claim) -> Sequence[Row[Run, Attempt]]:
    return db.execute(_ATTEMPTS, {"claim": claim.id}).all()


def holds(attempt: Attempt, run: Run) -> bool:
    return attempt.outcome is None and run.claim == attempt.claim


def _awaits_return(attempt: Attempt, run: Run) -> bool:
    return attempt.outcome == LAPSED and run.status == Status.QUEUED and run.claim == attempt.claim


def may_report(db: Db, claim: Claim) -> bool:
    """Whether a claim to train still has a run of its own."""
    if claim.closed != LAPSED:
        return claim.kind == "train" and claim.closed is None
    return any(_awaits_return(attempt, run) for run, attempt in attempts_of(db, claim))


def may_upload(db: Db, claim: Claim) -> bool:
    """A claim to score a slice has results by row to send, and may still do so after a lapse."""
    return claim.closed in (None, LAPSED) if claim.kind == "confirm" else may_report(db, claim)


def _so_far(attempt: Attempt) -> dict[str, Any]:
    """What is known of an attempt without its worker's last word."""
    return {key: attempt.ending[key] for key in ("seconds", "log") if key in attempt.ending}


def renew(db: Db, claim: Claim) -> None:
    """Extend a training lease. After a lapse, take back the runs that no other claim has taken over."""
    if claim.closed == LAPSED:
        for run, attempt in attempts_of(db, claim):
            if _awaits_return(attempt, run):
                attempt.outcome, attempt.ending, attempt.ended_at = None, _so_far(attempt), None
                run.status, run.failures, run.reason = Status.RUNNING, run.failures - 1, None
                claim.closed = None
    if claim.closed is None:
        costs.extend(db, claim)


def renew_confirmation(db: Db, claim: Claim, sheet: StagedSheet) -> bool:
    """The same for a claim to confirm; False if it is no longer the one that may."""
    latest = db.scalar(select(func.max(Claim.entry)).where(Claim.sheet == sheet.name))
    is_waiting = sheet.state == SheetState.CONFIRMING and not sheet.judge_after
    if not is_waiting or claim.entry != latest or claim.closed not in (None, LAPSED):
        return False
    if claim.closed:
        sheet.confirm_failures = max(0, sheet.confirm_failures - 1)
    claim.closed = None
    costs.extend(db, claim)
    return True


def _status_after(db: Db, run: Run, outcome: str) -> Status:
    if outcome == "finished" and not run.stop_rule:
        return Status.FINISHED
    if outcome == "fault" and not run.stop_rule:
        return Status.FAULT
    if run.stop_rule or run.stopped_by_owner:
        return Status.STOPPED
    if trainings.has_diverged(db, run):
        return Status.FAULT
    run.failures += outcome != GAVE_BACK
    if run.failures < MOST_ATTEMPTS:
        return Status.QUEUED
    # Losing the model is no way to disown a last score.
    return Status.FINISHED if trainings.has_score_to_keep(db, run) else Status.FAILED


def end_attempts(db: Db, actor: str, claim: Claim, ended: list[Ended]) -> None:
    """Seal, fail or queue again each of these runs, and move the sheet on if they were its last."""
    sheet = find_sheet(db, claim.sheet)
    over: dict[Run, Status] = {}
    unfinished: dict[tuple[str, str | None], AttemptEnded] = {}
    for run, attempt, ending in ended:
        costs.charge_attempt(sheet, run, attempt, claim, ending["seconds"])
        attempt.outcome, attempt.ending, attempt.ended_at = ending["outcome"], ending, db.now
        status = _status_after(db, run, ending["outcome"])
        explained = explained_in(ending)
        run.reason = explained.why or None
        if status in (Status.FINISHED, Status.STOPPED):
            run.model_digest = ending.get("model")
        if status in (Status.QUEUED, Status.FAILED):
            entry = AttemptEnded(claim=claim.id, outcome=ending["outcome"], runs=[], **asdict(explained))
            unfinished.setdefault((entry.outcome, entry.why), entry).runs.append(run.id)
        if status == Status.QUEUED:
            run.status = status
        else:
            over[run] = status
    for entry in unfinished.values():
        append(db, actor, sheet.name, entry)
    records.seal(db, actor, sheet, over)
    if not db.ask(_UNENDED, claim=claim.id).first():
        claim.closed = DONE
    if len(over) < len(ended):
        db.wake(sheet.device)
    verdicts.advance(db, sheet)


def close_confirmation(db: Db, actor: str, claim: Claim, outcome: str, why: EndCause | str = "") -> None:
    sheet = find_sheet(db, claim.sheet)
    claim.closed = outcome
    costs.charge_confirmation(sheet, claim)
    if outcome == DONE:
        return
    append(db, actor, sheet.name, AttemptEnded(claim=claim.id, outcome=outcome, runs=[], **explanation(why)))
    sheet.confirm_failures += outcome != GAVE_BACK
    was_last_try = outcome != LAPSED and trainings.has_seen_slice(db, sheet)
    if was_last_try or sheet.confirm_failures >= MOST_ATTEMPTS:
        verdicts.conclude(db, SERVICE, sheet, [])
    else:
        db.wake(sheet.device)


def imposed_ending(claim: Claim, attempt: Attempt, outcome: str, why: EndCause) -> dict[str, Any]:
    """For an attempt that the service ends without a word from its worker."""
    return _so_far(attempt) | {"outcome": outcome, "seconds": costs.share_of(claim)} | explanation(why)


def end_claim(db: Db, actor: str, claim: Claim, outcome: str, why: EndCause) -> None:
    """End whatever a claim still holds. If that fails it stays open, and lapses later."""
    ending = partial(_end_claim, db, actor, claim, outcome, why)
    faults.contained(db, find_sheet(db, claim.sheet), "take back its work from a worker", ending)


def _end_claim(db: Db, actor: str, claim: Claim, outcome: str, why: EndCause) -> None:
    if claim.kind == "confirm":
        close_confirmation(db, actor, claim, outcome, why)
        return
    held = [
        (run, attempt, imposed_ending(claim, attempt, outcome, why))
        for run, attempt in attempts_of(db, claim)
        if holds(attempt, run)
    ]
    end_attempts(db, actor, claim, held)
    claim.closed = outcome
