"""Handing work to a pod, under a lease."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Literal

from sqlalchemy import bindparam, func, select

from keepgate import protocol
from keepgate.entries.runs import Claimed, ClaimedRun
from keepgate.ledger import SERVICE
from keepgate.signing import SignedRelease
from keepgate_service.context import Db
from keepgate_service.errors import NotFound
from keepgate_service.models import Attempt, Checkpoint, Claim, Pod, Run, StagedSheet
from keepgate_service.runs import leases, queue, trainings, verdicts
from keepgate_service.states import SheetState, Status
from keepgate_service.store import faults, keys
from keepgate_service.store.accounts import Caller
from keepgate_service.store.datasets import find_dataset
from keepgate_service.store.ledger import append, head
from keepgate_service.store.repeats import repeats_of
from keepgate_service.store.sheets import definition_of, find_sheet, move, terms_of, used_release

HANDING_OUT = "hand its work to a worker"
_CLAIM = select(Claim).where(Claim.id == bindparam("claim"))
_CLAIM_ID = _CLAIM.with_only_columns(Claim.id)
_QUEUED = select(Run).filter_by(sheet=bindparam("name"), status=Status.QUEUED, trainer=bindparam("trainer"))
_NEXT_QUEUED = _QUEUED.order_by(Run.id).limit(bindparam("most"))
_POINTS = (
    select(Checkpoint.run, Checkpoint.step, Checkpoint.metrics)
    .where(Checkpoint.run.in_(bindparam("runs")))
    .order_by(Checkpoint.step)
)


def was_claimed(db: Db, claim_id: str) -> bool:
    return db.ask(_CLAIM_ID, claim=claim_id).first() is not None


def find_claim(db: Db, caller: Caller, claim_id: str) -> Claim:
    claim = db.scalar(_CLAIM, {"claim": claim_id})
    if claim is None or claim.member != caller.name:
        raise NotFound(f"{caller.name} has no claim {claim_id}")
    return claim


def claim_work(db: Db, caller: Caller, pod: Pod, claim_id: str) -> protocol.Claim | None:
    if was_claimed(db, claim_id):
        claim = find_claim(db, caller, claim_id)
        sheet = find_sheet(db, claim.sheet)
        return faults.contained(db, sheet, HANDING_OUT, partial(_repeat, db, claim, sheet))
    # A release must not have expired by the time that the claim's entry will bear.
    head(db)
    for sheet in queue.ready_sheets(db, pod):
        hand_out = partial(_hand_out, db, caller, pod, claim_id, sheet)
        if message := faults.contained(db, sheet, HANDING_OUT, hand_out):
            return message
    return None


def _hand_out(db: Db, caller: Caller, pod: Pod, claim_id: str, sheet: StagedSheet) -> protocol.Claim | None:
    if not (trainer := queue.trainer_for(db, pod, sheet)):
        return None
    faults.clear_fault(sheet)
    if sheet.state == SheetState.CONFIRMING and trainings.has_seen_slice(db, sheet):
        # Its worker fell silent after opening the slice, and such code gets no second look.
        verdicts.conclude(db, SERVICE, sheet, [])
        return None
    if sheet.state == SheetState.RELEASED:
        _use_release(db, sheet)
    kind: Literal["train", "confirm"]
    if sheet.state == SheetState.CONFIRMING:
        kind, runs = "confirm", verdicts.runs_to_score(db, sheet)
    else:
        most = queue.most_runs(pod, definition_of(db, sheet), trainer)
        which = {"name": sheet.name, "trainer": trainer}
        most = min(most, _share(db, pod, which))
        kind, runs = "train", db.scalars(_NEXT_QUEUED, {**which, "most": most}).all()
        for run in runs:
            run.status, run.claim, run.attempt = Status.RUNNING, claim_id, run.attempt + 1
            run.started_at = run.started_at or db.now
            if run.attempt > 1:
                trainings.take_over(db, run)
    data = Claimed(
        claim=claim_id,
        kind=kind,
        nonce=used_release(db, sheet.name).nonce,
        pod=pod.name,
        runs=[ClaimedRun(id=run.id, arm=run.arm, seed=run.seed, attempt=run.attempt) for run in runs],
    )
    claim = Claim(
        id=claim_id,
        kind=kind,
        sheet=sheet.name,
        member=caller.name,
        pod=pod.id,
        pod_name=pod.name,
        card=pod.card,
        usd_per_hour=round(pod.usd_per_hour / pod.workers, 9),
        size=len(runs),
        entry=append(db, caller.name, sheet.name, data).seq,
        started_at=db.now,
        renewed_at=db.now,
        environment={},
    )
    db.add(claim)
    pod.seen_at = pod.worked_at = db.now
    pod.idle_notified = False
    if kind == "train":
        db.insert(
            Attempt,
            [
                {
                    "run": run.id,
                    "number": run.attempt,
                    "claim": claim_id,
                    "resumed_from": run.snapshot_step if run.snapshot else None,
                }
                for run in runs
            ],
        )
    if queue.wanted_code(db, sheet):
        db.wake(sheet.device)
    return _message(db, claim, sheet, runs)


def _share(db: Db, pod: Pod, which: dict[str, str]) -> int:
    """Leave runs for the pod's other idle cards."""
    if pod.workers == 1:
        return protocol.MAX_RUNS_IN_CLAIM
    busy = db.scalars(select(func.count()).where(Claim.pod == pod.id, Claim.closed.is_(None))).one()
    waiting = db.scalars(select(func.count()).select_from(_QUEUED.subquery()), which).one()
    return math.ceil(waiting / max(1, pod.workers - busy))


def _use_release(db: Db, sheet: StagedSheet) -> None:
    release = used_release(db, sheet.name)
    sheet.repeats = list(repeats_of(db, sheet))
    release.used_at = db.now
    move(db, sheet, SheetState.RUNNING)
    definition = definition_of(db, sheet)
    shared = {"sheet": sheet.name, "release": release.id, "lab": sheet.lab, "dataset": sheet.dataset}
    arms = {
        arm.name: {
            "arm": arm.name,
            "trainer": arm.trainer,
            "code_digest": arm.code_digest,
            "configuration": definition.configuration(arm.name),
            "last_step": arm.last_step,
            "rehearsal": sheet.rehearsal,
        }
        for arm in map(definition.arm, definition.arms)
    }
    db.insert(
        Run,
        [
            shared | arms[arm] | {"seed": seed}
            for arm, seed in definition.runs(release.nonce, terms_of(release).seeds)
        ],
    )


def _repeat(db: Db, claim: Claim, sheet: StagedSheet) -> protocol.Claim | None:
    """The first answer was lost on its way, so give the pod whatever of it is still the pod's."""
    if claim.kind == "confirm":
        runs = verdicts.runs_to_score(db, sheet) if leases.renew_confirmation(db, claim, sheet) else []
    else:
        leases.renew(db, claim)
        runs = [run for run, attempt in leases.attempts_of(db, claim) if leases.holds(attempt, run)]
    return _message(db, claim, sheet, runs) if runs else None


def _message(db: Db, claim: Claim, sheet: StagedSheet, runs: Sequence[Run]) -> protocol.Claim:
    recorded = defaultdict(list)
    if resumed := [run.id for run in runs if run.attempt > 1 and claim.kind == "train"]:
        for point in db.ask(_POINTS, runs=resumed):
            recorded[point.run].append(protocol.RecordedCheckpoint(step=point.step, metrics=point.metrics))
    release = used_release(db, sheet.name)
    return protocol.Claim(
        id=claim.id,
        kind=claim.kind,
        sheet=definition_of(db, sheet).canonical.decode(),
        manifest=find_dataset(db, sheet.dataset).manifest,
        release=SignedRelease.model_validate_json(release.signed),
        keys=keys.chain(db),
        used_at=release.used_at,
        runs=[
            protocol.ClaimedRun(
                id=run.id,
                arm=run.arm,
                seed=run.seed,
                attempt=run.attempt,
                checkpoints=recorded[run.id],
                snapshot=protocol.Snapshot(step=run.snapshot_step, digest=run.snapshot)
                if run.snapshot
                else None,
                model=run.model_digest,
            )
            for run in runs
        ],
    )
