"""Restoring a backup into an empty home and database.

What happened after the backup is unknown. An unused release may have been used or revoked, and a sealed slice
may have been read, so the restored lab has neither.
"""

import shutil
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from pydantic import ValidationError
from sqlalchemy import delete, select

from keepgate.entries.causes import cause
from keepgate.entries.lab import Restored
from keepgate.errors import KeepgateError
from keepgate.ledger import SERVICE
from keepgate.progress import Progress, unwatched
from keepgate_service.bootstrap import explained, is_set_up, worker_file
from keepgate_service.context import Db, Service
from keepgate_service.database import migrate, prepare_to_fill
from keepgate_service.folder_store import Folder
from keepgate_service.models import Attempt, Claim, Dataset, Pod, Run, SliceUse, StagedSheet
from keepgate_service.operations.backup import (
    DATABASE,
    MANIFEST,
    BackupManifest,
    copy_files,
    copy_intact,
    lab_in,
)
from keepgate_service.operations.tables import copy_rows
from keepgate_service.releases.releasing import void_release
from keepgate_service.runs import leases, verdicts
from keepgate_service.settings import Settings
from keepgate_service.states import OPEN, SheetState, Status
from keepgate_service.store.datasets import manifest_of
from keepgate_service.store.ledger import append

# In place of the sheet that opened a slice. No sheet can have this name.
UNKNOWN_SHEET = "(restore)"


def _read_manifest(folder: Path) -> BackupManifest:
    try:
        return BackupManifest.model_validate_json((folder / MANIFEST).read_bytes())
    except FileNotFoundError:
        raise KeepgateError(f"{folder} has no {MANIFEST}; name a folder made by `keepgate backup`") from None
    except ValidationError:
        raise KeepgateError(f"{folder / MANIFEST} is damaged, or from a later Keepgate") from None


def _refuse_a_lab(db: Db) -> None:
    if is_set_up(db):
        raise KeepgateError(
            "a restore never replaces a lab; point KEEPGATE_HOME at a new folder, and "
            "KEEPGATE_DATABASE_URL, if it is set, at an empty database"
        )


def _forget_missing(db: Db, stored: set[str]) -> None:
    """A run that moved on while the backup was made may have lost its snapshot and its live log."""
    for run in db.scalars(select(Run).where(Run.status.in_((*OPEN, Status.FAILED)))).all():
        if run.snapshot not in stored:
            run.snapshot, run.snapshot_step = None, 0
    for attempt in db.scalars(select(Attempt).where(Attempt.outcome.is_(None))).all():
        if attempt.ending.get("log") not in stored:
            attempt.ending = attempt.ending | {"log": None}


def _void(db: Db, manifest: BackupManifest) -> Restored:
    released = db.scalars(
        select(StagedSheet).where(StagedSheet.state == SheetState.RELEASED).order_by(StagedSheet.id)
    ).all()
    sealed = {split.file for row in db.scalars(select(Dataset)) for split in manifest_of(row).sealed}
    db.execute(delete(SliceUse).where(SliceUse.opened_at.is_(None)))
    restored = Restored(
        taken_at=manifest.taken_at,
        head=manifest.head,
        releases=[sheet.name for sheet in released],
        slices=sorted(sealed.difference(db.scalars(select(SliceUse.slice)))),
    )
    append(db, SERVICE, None, restored)
    db.add_all(SliceUse(slice=digest, sheet=UNKNOWN_SHEET, opened_at=db.now) for digest in restored.slices)
    for sheet in released:
        void_release(db, SERVICE, sheet, "restored")
    _forget_missing(db, set(manifest.files["blobs"]))
    # Left to lapse, they would each cost their runs an attempt.
    for claim in db.scalars(select(Claim).where(Claim.closed.is_(None))).all():
        leases.end_claim(db, SERVICE, claim, leases.GAVE_BACK, cause("restored"))
    db.execute(delete(Pod))
    for sheet in db.scalars(select(StagedSheet).where(StagedSheet.state == SheetState.CONFIRMING)).all():
        verdicts.advance(db, sheet)
    return restored


def restore(settings: Settings, folder: Path, progress: Progress = unwatched) -> Restored:
    """All the rows arrive in one transaction, last, so a restore that is cut short can simply be repeated."""
    manifest = _read_manifest(folder)
    with explained(), closing(Service(settings)) as service:
        migrate(service.engine)
        with service.read() as db:
            _refuse_a_lab(db)
        with service.connect() as connection:
            prepare_to_fill(connection)
        copy_files(Folder(folder / "blobs"), manifest.files["blobs"], service.blobs, progress)
        copy_files(Folder(folder / "sealed"), manifest.files["sealed"], service.sealed, progress)
        with suppress(FileNotFoundError):
            shutil.copy(folder / worker_file(settings).name, worker_file(settings))
        # The backup itself is never written to, though its schema may need an upgrade.
        with tempfile.TemporaryDirectory(dir=service.blobs.scratch) as scratch:
            progress("checking the database", 0, 0)
            copy_intact(Folder(folder), DATABASE, Path(scratch, DATABASE), manifest.database)
            with lab_in(Path(scratch)) as copy, copy.read() as source, service.write() as db:
                _refuse_a_lab(db)
                copy_rows(source.connection(), db.connection(), progress)
                return _void(db, manifest)
