"""Snapshots and live logs, which are kept only until their run has a later one or needs none.

Files are named by content, so one goes only if its first line shows that it is such a file of that run.
That line also sets it apart from every other attempt's and heartbeat's. Removing takes no lock, and is safe
only because a file that is not needed now can never be needed again.
"""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress

from sqlalchemy import bindparam, delete, select, update

from keepgate.protocol import LONGEST_LABEL, Report
from keepgate_service.context import Db, Service
from keepgate_service.models import Attempt, Release, Run, TransientFile
from keepgate_service.states import OPEN, Status

MAY_RESUME = (*OPEN, Status.FAILED)

_NOT_CURRENT = (
    select(TransientFile.digest, Run, Release.nonce)
    .join_from(TransientFile, Run)
    .join(Release)
    .where(TransientFile.digest.is_distinct_from(Run.snapshot) | Run.status.not_in(MAY_RESUME))
)
_SNAPSHOTS = select(Run.id, Run.snapshot).where(Run.id.in_(bindparam("runs")), Run.status.in_(MAY_RESUME))
_FORGET = delete(TransientFile).where(
    TransientFile.run == bindparam("number"), TransientFile.digest == bindparam("file")
)

log = logging.getLogger(__name__)


def _log_label(run: int) -> str:
    return f"keepgate: the end of the log of run {run}, as it was "


def store_logs(service: Service, logs: Mapping[int, str]) -> dict[int, str]:
    """Their digests by run. A full disk costs no heartbeat."""
    with suppress(OSError):
        return {
            run: service.blobs.put(f"{_log_label(run)}at {service.clock().isoformat()}\n{text}\n".encode())
            for run, text in logs.items()
        }
    return {}


def note(db: Db, files: Iterable[tuple[int, str]]) -> None:
    """Each is a run and a digest."""
    for run, digest in set(files):
        db.merge(TransientFile(run=run, digest=digest))


def note_snapshots(db: Db, claim: str, report: Report) -> None:
    if named := {part.run: part.snapshot.digest for part in report.runs if part.snapshot}:
        own = db.scalars(select(Attempt.run).where(Attempt.claim == claim, Attempt.run.in_(named)))
        note(db, [(run, named[run]) for run in own.all()])


def _is_lost(service: Service, digest: str, reason: str) -> bool:
    """A snapshot may be large, so it is read only if the worker has named it."""
    if not service.blobs.has(digest):
        return True
    if digest not in reason:
        return False
    found = hashlib.sha256()
    for chunk in service.blobs.chunks(digest):
        found.update(chunk)
    return found.hexdigest() != digest


def forget_lost_snapshots(service: Service, failed: Mapping[int, str]) -> None:
    """Given why each run's attempt failed. With a snapshot that is gone or damaged, all would fail alike."""
    with service.read() as db:
        snapshots = db.ask(_SNAPSHOTS, runs=list(failed)).all()
    if lost := [digest for run, digest in snapshots if digest and _is_lost(service, digest, failed[run])]:
        with service.write() as db:
            forget = update(Run).where(Run.id.in_(failed), Run.status.in_(MAY_RESUME), Run.snapshot.in_(lost))
            db.execute(forget.values(snapshot=None, snapshot_step=0))


def _is_in_ending(db: Db, run: Run, digest: str) -> bool:
    endings = db.scalars(select(Attempt.ending).where(Attempt.run == run.id))
    return any(
        digest in (each.get("log"), each.get("model"), *each.get("outputs", {}).values()) for each in endings
    )


def _is_labelled(service: Service, digest: str, run: Run, nonce: str) -> bool:
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        with service.blobs.blob(digest).open() as file:
            line = file.readline(LONGEST_LABEL)
        if line.startswith(_log_label(run.id).encode()):
            return True
        label = json.loads(line)
        return (label["nonce"], label["arm"], label["seed"]) == (nonce, run.arm, run.seed)
    return False


def clear(service: Service) -> None:
    unneeded, forgotten = [], []
    with service.read() as db:
        for digest, run, nonce in db.execute(_NOT_CURRENT).all():
            if not _is_in_ending(db, run, digest):
                unneeded.append((digest, run, nonce))
            elif run.status in MAY_RESUME:
                continue
            forgotten.append({"number": run.id, "file": digest})
    try:
        for digest, run, nonce in unneeded:
            if _is_labelled(service, digest, run, nonce):
                service.blobs.backend.delete(digest)
    except OSError as error:
        # No report or sweep may fail for this. The next one tries again.
        log.warning("cannot remove a file that is no longer needed: %s", error)
        return
    if forgotten:
        with service.write() as db:
            db.connection().execute(_FORGET, forgotten)
