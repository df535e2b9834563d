"""Pods: who has a place, under the caps on their number and their price."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal

from sqlalchemy import bindparam, func, select

from keepgate import protocol
from keepgate.canonical import decimal_text
from keepgate.entries.causes import cause
from keepgate_service.context import Db
from keepgate_service.errors import Conflict, Gone
from keepgate_service.fields import Answer, Usd
from keepgate_service.models import Claim, Pod, Run, StagedSheet
from keepgate_service.runs import costs, leases, transient_files, trouble
from keepgate_service.store.accounts import Caller
from keepgate_service.store.sheets import find_sheet

# How often a claim's cost so far is written to each of its runs.
CHARGE_SECONDS = 1
_CLAIMS = select(Claim).where(Claim.id.in_(bindparam("claims")), Claim.member == bindparam("member"))
_POD = select(Pod).where(Pod.id == bindparam("pod"))
_PODS = select(*Pod.__table__.columns).order_by(Pod.joined_at)
_OTHERS_PRICES = select(Pod.usd_per_hour).where(Pod.id != bindparam("pod"))
_HELD = select(Claim).filter_by(closed=None, pod=bindparam("pod"), member=bindparam("member"))
_BUSY = select(Claim.pod).where(Claim.closed.is_(None))


class PodView(Answer):
    id: str
    name: str
    member: str
    card: str
    usd_per_hour: Usd
    workers: int
    devices: list[str]
    trainers: list[protocol.TrainerOffer]
    joined_at: datetime
    seen_at: datetime
    busy: bool = False
    idle_seconds: float = 0
    idle: bool = False


class Pods(Answer):
    items: list[PodView]
    max_pods: int
    max_usd_per_hour: Usd
    usd_per_hour: Usd


class LabCost(Answer):
    lab: str
    runs: int
    seconds: float
    usd: Usd


def find_pod(db: Db, caller: Caller, pod_id: str) -> Pod:
    pod = db.scalar(_POD, {"pod": pod_id})
    if pod is None or pod.member != caller.name:
        raise Gone("this pod has no place, or its place lapsed; join again", "pod_lapsed")
    return pod


def join(db: Db, caller: Caller, request: protocol.Join) -> protocol.Joined:
    if request.replaces and request.replaces != request.id:
        leave(db, caller, request.replaces, leases.LAPSED, "pod_restarted")
    pod = db.scalar(_POD, {"pod": request.id})
    if pod and pod.member != caller.name:
        raise Conflict("another member's pod has this id", "pod_id_taken")
    settings = db.service.settings
    prices = db.ask(_OTHERS_PRICES, pod=request.id).scalars().all()
    if len(prices) >= settings.max_pods:
        raise Conflict(f"all {settings.max_pods} places for pods are taken; see `keepgate pods`", "pod_cap")
    if (total := sum(prices, request.usd_per_hour)) > settings.max_usd_per_hour:
        raise Conflict(
            f"this pod would bring the total to ${decimal_text(total)} an hour, over the cap of "
            f"${decimal_text(settings.max_usd_per_hour)}; see `keepgate pods`",
            "pod_cap",
        )
    pod = pod or Pod(id=request.id, member=caller.name, joined_at=db.now, worked_at=db.now)
    pod.name, pod.card, pod.usd_per_hour, pod.seen_at = (
        request.name,
        request.card,
        request.usd_per_hour,
        db.now,
    )
    pod.devices, pod.trainers = list(request.devices), [offer.model_dump() for offer in request.trainers]
    pod.workers = request.workers
    db.add(pod)
    # It may now offer what a sheet waits for.
    db.after_commit(db.service.bell.ring)
    return protocol.Joined(lease_seconds=settings.lease_seconds)


def leave(
    db: Db, caller: Caller, pod_id: str, outcome: str = leases.GAVE_BACK, why: str = "pod_left"
) -> None:
    for claim in db.scalars(_HELD, {"pod": pod_id, "member": caller.name}).all():
        leases.end_claim(db, caller.name, claim, outcome, cause(why))
    if (pod := db.scalar(_POD, {"pod": pod_id})) and pod.member == caller.name:
        db.delete(pod)


def heartbeat(
    db: Db, caller: Caller, pod_id: str, beat: protocol.Heartbeat, logs: Mapping[int, str]
) -> protocol.Directions:
    """`logs` has the digests of the beat's logs, which are already stored."""
    pod = find_pod(db, caller, pod_id)
    pod.seen_at = db.now
    directions = protocol.Directions()
    for claim in db.scalars(_CLAIMS, {"claims": beat.claims, "member": caller.name}).all():
        pod.worked_at, pod.idle_notified = db.now, False
        sheet = find_sheet(db, claim.sheet)
        if claim.kind == "train":
            _take_heartbeat(db, sheet, claim, beat, logs, directions)
        elif leases.renew_confirmation(db, claim, sheet):
            costs.charge_confirmation(sheet, claim)
        else:
            directions.lost += db.scalars(select(Run.id).where(Run.sheet == claim.sheet))
        if claim.closed is None:
            trouble.tell_owner(db, sheet, claim)
    return directions


def _take_heartbeat(
    db: Db,
    sheet: StagedSheet,
    claim: Claim,
    beat: protocol.Heartbeat,
    logs: Mapping[int, str],
    directions: protocol.Directions,
) -> None:
    leases.renew(db, claim)
    attempts = leases.attempts_of(db, claim)
    trouble.note_progress(claim, sum(beat.steps.get(run.id, 0) for run, _ in attempts))
    if is_charge_due := claim.seconds - claim.charged_seconds >= CHARGE_SECONDS:
        claim.charged_seconds = claim.seconds
    for run, attempt in attempts:
        if leases.holds(attempt, run):
            run.step = min(beat.steps.get(run.id, run.step), run.last_step)
            if is_charge_due:
                costs.charge_attempt(sheet, run, attempt, claim, costs.share_of(claim))
            if run.id in logs:
                attempt.ending = attempt.ending | {"log": logs[run.id]}
            if run.stop_rule or run.stopped_by_owner:
                directions.stop.append(run.id)
        elif attempt.outcome in (leases.LAPSED, leases.GAVE_BACK):
            directions.lost.append(run.id)
    transient_files.note(db, [(run.id, logs[run.id]) for run, _ in attempts if run.id in logs])


def _seconds_since(db: Db, moment: datetime) -> float:
    return max(0, (db.now - moment).total_seconds())


def idle_seconds(db: Db, pod: Pod) -> float:
    return 0 if pod.id in db.ask(_BUSY).scalars().all() else _seconds_since(db, pod.worked_at)


def list_pods(db: Db) -> Pods:
    settings = db.service.settings
    busy = set(db.ask(_BUSY).scalars())
    items = []
    for pod in db.ask(_PODS):
        view = PodView.model_validate(pod)
        view.busy = pod.id in busy
        view.idle_seconds = 0 if view.busy else _seconds_since(db, pod.worked_at)
        view.idle = view.idle_seconds >= settings.idle_seconds
        items.append(view)
    return Pods(
        items=items,
        max_pods=settings.max_pods,
        max_usd_per_hour=settings.max_usd_per_hour,
        usd_per_hour=sum((pod.usd_per_hour for pod in items), Decimal(0)),
    )


def costs_by_lab(db: Db) -> list[LabCost]:
    runs = dict(db.execute(select(Run.lab, func.count()).group_by(Run.lab)).all())
    spent = (
        select(StagedSheet.lab, func.sum(StagedSheet.seconds), func.sum(StagedSheet.usd))
        .group_by(StagedSheet.lab)
        .order_by(StagedSheet.lab)
    )
    return [
        LabCost(lab=lab, runs=runs.get(lab, 0), seconds=round(seconds, 6), usd=usd)
        for lab, seconds, usd in db.execute(spent)
    ]
