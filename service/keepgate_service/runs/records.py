"""Sealing: everything about a run goes into one ledger entry, and the run can change no more."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, cast

from msgspec.structs import asdict
from sqlalchemy import bindparam, select

from keepgate.canonical import decimal_text
from keepgate.entries import runs as entries
from keepgate.entries.causes import Explained, cause, explained_in
from keepgate.structs import from_json
from keepgate_service.context import Db
from keepgate_service.models import Attempt, Checkpoint, Claim, Run, StagedSheet
from keepgate_service.states import Status
from keepgate_service.store.ledger import append, head
from keepgate_service.store.sheets import definition_of, terms_of, used_release

_ATTEMPTS = (
    select(Attempt, Claim.member, Claim.pod_name, Claim.card, Claim.usd_per_hour, Claim.started_at)
    .join(Claim)
    .where(Attempt.run.in_(bindparam("runs")))
    .order_by(Attempt.number)
)
_POINTS = (
    select(*Checkpoint.__table__.c["run", "step", "metrics", "model", "by_row", "hits", "pairings"])
    .where(Checkpoint.run.in_(bindparam("runs")))
    .order_by(Checkpoint.step)
)
_ENDINGS = (
    select(Attempt.run, Attempt.ending, Claim.environment)
    .join(Claim)
    .join(Run)
    .where(Run.id.in_(bindparam("runs")), Attempt.number == Run.attempt)
)


def attempts_by_run(db: Db, runs: list[int]) -> Mapping[int, list[entries.Attempt]]:
    attempts = defaultdict(list)
    for attempt in db.ask(_ATTEMPTS, runs=runs):
        facts = {
            "number": attempt.number,
            "worker": attempt.member,
            "pod": attempt.pod_name,
            "card": attempt.card,
            "usd_per_hour": decimal_text(attempt.usd_per_hour),
            "started_at": attempt.started_at,
            "ended_at": attempt.ended_at,
            "outcome": attempt.outcome,
            "resumed_from": attempt.resumed_from,
            "set_aside": attempt.set_aside or [],
            **{key: attempt.ending.get(key) for key in ("reason", "cause", "seconds", "log")},
        }
        attempts[attempt.run].append(from_json(facts, entries.Attempt))
    return attempts


def _why_ended(run: Run, ending: dict[str, Any]) -> Explained:
    if run.status == Status.FAULT and ending["outcome"] != "fault":
        return Explained(cause=cause("not_finite"))
    if run.status != Status.STOPPED:
        return explained_in(ending | {"reason": ending.get("reason") or None})
    return Explained(
        cause=cause("stop_rule", rule=run.stop_rule) if run.stop_rule else cause("owner_stopped")
    )


def seal(db: Db, actor: str, sheet: StagedSheet, statuses: Mapping[Run, Status]) -> None:
    """End these runs. A failed one gets an entry of the same shape, but may be retried."""
    if not statuses:
        return
    ids = [run.id for run in statuses]
    checkpoints = defaultdict(list)
    for row in db.ask(_POINTS, runs=ids):
        by_row = {
            "by_row": row.by_row,
            "hits": row.hits and b64encode(row.hits).decode(),
            "pairings": row.pairings or {},
        }
        checkpoints[row.run].append(
            entries.Checkpoint(step=row.step, metrics=row.metrics, model=row.model, **by_row)
        )
    attempts = attempts_by_run(db, ids)
    endings = {row.run: row for row in db.ask(_ENDINGS, runs=ids)}
    terms, dataset_digest = terms_of(used_release(db, sheet.name)), definition_of(db, sheet).dataset_digest

    # A run's row is sealed by the write that ends it, so nothing may flush it while it is half done.
    head(db)
    for run, status in statuses.items():
        _, ending, environment = endings.get(run.id, (None, {}, {}))
        run.status, run.ended_at = status, db.now
        explained = _why_ended(run, ending)
        run.reason = explained.why
        if status == Status.FAILED:
            # Last scores that no attempt went on to stand by must not decide a verdict.
            checkpoints[run.id] = [point for point in checkpoints[run.id] if point.step < run.last_step]
        record = (entries.RunFailed if status == Status.FAILED else entries.Record)(
            run=run.id,
            arm=run.arm,
            seed=run.seed,
            status=cast(Any, status.value),
            stop_rule=run.stop_rule,
            stopped_by_owner=run.stopped_by_owner and status == Status.STOPPED,
            **asdict(explained),
            rehearsal=run.rehearsal,
            sheet_digest=terms.digest,
            release=terms.nonce,
            trainer=run.trainer,
            code_digest=run.code_digest,
            dataset_digest=dataset_digest,
            start_digest=terms.starts.get(run.arm, {}).get(str(run.seed)),
            model_digest=run.model_digest,
            weights_digest=ending.get("weights_digest") if run.model_digest else None,
            checkpoints=checkpoints[run.id],
            log=ending.get("log"),
            outputs=ending.get("outputs", {}),
            **{key: environment.get(key, {}) for key in ("device", "versions", "audited")},
            started_at=run.started_at,
            ended_at=run.ended_at,
            seconds=run.seconds,
            usd=decimal_text(run.usd),
            attempts=attempts[run.id],
        )
        run.record_entry = append(db, actor, sheet.name, record).seq
    if failed := [run for run, status in statuses.items() if status == Status.FAILED]:
        db.notify(
            f"{sheet.name} has failed runs",
            f"{len(failed)} of its runs used every attempt: {failed[0].reason}",
        )
