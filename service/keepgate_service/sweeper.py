"""What must happen when nobody asks. Every API process sweeps; the writer lock keeps them from colliding."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from decimal import Decimal

from sqlalchemy import bindparam, func, select
from sqlalchemy.exc import SQLAlchemyError

from keepgate.canonical import decimal_text
from keepgate.entries.causes import cause
from keepgate.ledger import SERVICE
from keepgate_service.context import Db, Service
from keepgate_service.models import Claim, LedgerEntry, Pod, Release, StagedSheet
from keepgate_service.releases.releasing import expire_releases, overdue
from keepgate_service.runs import leases, queue, trainings, transient_files, verdicts
from keepgate_service.uploads import clear_abandoned

# A model that a worker still owes may not come out the same twice, so that worker is waited for longer.
LEASES_FOR_A_MODEL = 4
TIDY_SECONDS = 3600
WATCH_SECONDS = 0.05

_SILENT_CLAIMS = select(Claim).where(Claim.closed.is_(None), Claim.renewed_at <= bindparam("cutoff"))
_SILENT_PODS = select(Pod).where(Pod.seen_at <= bindparam("cutoff"))
_NEWLY_IDLE = select(Pod).where(
    Pod.worked_at <= bindparam("cutoff"), Pod.usd_per_hour > Decimal(0), ~Pod.idle_notified
)
_LAST_HEARD = select(func.max(Pod.seen_at))
_WANTED_DEVICES = select(StagedSheet.device).join(Release).where(queue.is_ready()).distinct()

log = logging.getLogger(__name__)


def _silent(db: Db) -> tuple[Sequence[Claim], Sequence[Pod]]:
    """Those not heard from for a whole lease, during all of which the service was there to hear them."""
    cutoff = db.now - timedelta(seconds=db.service.settings.lease_seconds)
    if db.service.steady_since > cutoff:
        return [], []
    claims = db.scalars(_SILENT_CLAIMS, {"cutoff": cutoff}).all()
    long_ago = db.now - timedelta(seconds=LEASES_FOR_A_MODEL * db.service.settings.lease_seconds)
    claims = [
        claim for claim in claims if claim.renewed_at <= long_ago or not trainings.owes_model(db, claim)
    ]
    return claims, db.scalars(_SILENT_PODS, {"cutoff": cutoff}).all()


def _newly_idle(db: Db) -> Sequence[Pod]:
    cutoff = db.now - timedelta(seconds=db.service.settings.idle_seconds)
    return db.scalars(_NEWLY_IDLE, {"cutoff": cutoff}).all()


def sweep(service: Service) -> None:
    verdicts.settle_all(service)
    transient_files.clear(service)
    with service.read() as db:
        # After a restart with the system clock set back, leases would otherwise lapse that much later.
        if last_heard := db.ask(_LAST_HEARD).scalar():
            service.time.reach(last_heard)
        due = any(_silent(db)) or overdue(db) or _newly_idle(db)
        # The broker may have lost a wake-up.
        for device in db.ask(_WANTED_DEVICES).scalars().all():
            service.wake(device)
    if not due:
        return
    with service.write() as db:
        claims, pods = _silent(db)
        for claim in claims:
            leases.end_claim(db, SERVICE, claim, leases.LAPSED, cause("lease_lapsed", pod=claim.pod_name))
        for pod in pods:
            db.delete(pod)
        expire_releases(db)
        for pod in _newly_idle(db):
            pod.idle_notified = True
            db.notify(
                f"The pod {pod.name} is idle",
                f"It has no work, at ${decimal_text(pod.usd_per_hour)} an hour.",
            )


def _watch_ledger(service: Service, ending: threading.Event) -> None:
    """Work that another API process makes ready shows here only as a new entry."""
    seen, newest = None, f"SELECT max(seq) FROM {LedgerEntry.__tablename__}"
    while not ending.wait(WATCH_SECONDS):
        if service.bell.has_listeners:
            with suppress(SQLAlchemyError), service.connect() as connection:
                if seen != (seen := connection.exec_driver_sql(newest).scalar()):
                    service.bell.ring()


@contextmanager
def sweeping(service: Service) -> Iterator[None]:
    settings, ending = service.settings, threading.Event()

    def keep_sweeping() -> None:
        last = service.steady_since = service.clock()
        tidy_at = 0.0
        while not ending.wait(settings.sweep_seconds):
            now = service.clock()
            if (now - last).total_seconds() > settings.sweep_seconds + settings.lease_seconds / 2:
                # This process was paused, or its machine slept.
                service.steady_since = now
            last = now
            try:
                sweep(service)
                if time.monotonic() >= tidy_at:
                    tidy_at = time.monotonic() + TIDY_SECONDS
                    clear_abandoned(service)
            except Exception as error:
                log.error("a sweep failed: %s", getattr(error, "orig", error))

    thread = threading.Thread(target=keep_sweeping, name="sweeper", daemon=True)
    thread.start()
    threading.Thread(target=_watch_ledger, args=(service, ending), name="watcher", daemon=True).start()
    try:
        yield
    finally:
        ending.set()
        thread.join()
