"""A backup is a folder: the database as one SQLite file, whichever kind it came from, and the lab's files.

It is taken while the service runs. The database is read in one snapshot, and the files after it: a file is
stored before any row names it and never changes, so all that the snapshot names are there, but for
the snapshots and live logs of runs that have since moved on.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import URL, select

from keepgate.entries.lab import Head
from keepgate.errors import KeepgateError
from keepgate.files import digest_of, sync
from keepgate.progress import Progress, unwatched
from keepgate.signing import Digest
from keepgate.wording import listed
from keepgate_service.blobs import BlobStore
from keepgate_service.bootstrap import explained, open_service, worker_file
from keepgate_service.context import Db, Service
from keepgate_service.database import copy_sqlite, migrate
from keepgate_service.folder_store import Backend
from keepgate_service.models import Checkpoint, Dataset, LabFile, Run
from keepgate_service.operations.stores import prepare_stores
from keepgate_service.operations.tables import copy_rows
from keepgate_service.runs.transient_files import MAY_RESUME
from keepgate_service.settings import Settings
from keepgate_service.store.datasets import manifest_of
from keepgate_service.store.ledger import head

MANIFEST = "backup.json"
# Not the name that `serve` looks for, so that nobody serves a backup without restoring it.
DATABASE = "database.sqlite"


class BackupManifest(BaseModel):
    format: Literal[1] = 1
    taken_at: datetime
    head: Head
    database: Digest
    files: dict[Literal["blobs", "sealed"], list[Digest]]


@contextmanager
def lab_in(folder: Path) -> Iterator[Service]:
    """The database in a folder that has a backup's layout, with its schema brought up to date."""
    url = URL.create("sqlite", database=str(folder / DATABASE)).render_as_string()
    with closing(
        Service(Settings(home=folder, database_url=url, broker_url="memory://", blob_url=None, notify=""))
    ) as service:
        migrate(service.engine)
        yield service


def copy_intact(source: Backend, key: str, target: Path, digest: str) -> None:
    source.copy_to(key, target)
    if digest_of(target) != digest:
        raise KeepgateError(f"the file {key} is damaged: its SHA-256 is no longer {digest}")


def copy_files(
    source: Backend, digests: list[str], target: BlobStore, progress: Progress, *, may_vanish: bool = False
) -> None:
    """A lab at work removes snapshots and live logs once it has later ones."""
    for done, digest in enumerate(digests, 1):
        with target.incoming() as path, suppress(*[FileNotFoundError] * may_vanish):
            copy_intact(source, digest, path, digest)
            target.adopt(path, digest)
        progress("copying files", done, len(digests))


def _snapshot(service: Service, folder: Path, progress: Progress) -> None:
    if service.engine.dialect.name == "sqlite":
        progress("copying the database", 0, 0)
        with service.connect() as connection:
            copy_sqlite(connection, folder / DATABASE)
    else:
        with lab_in(folder) as copy, copy.write() as target, service.read() as source:
            copy_rows(source.connection(), target.connection(), progress)


def _lasting_files(db: Db) -> Iterator[str]:
    """The datasets, code, models and results by row that the database names."""
    for manifest in map(manifest_of, db.scalars(select(Dataset))):
        yield from filter(None, (manifest.training.file, manifest.tokenizer))
        yield from (file for split in manifest.held_out for file in split.files)
    for column in (LabFile.digest, Run.model_digest, Checkpoint.model, Checkpoint.by_row):
        yield from filter(None, db.scalars(select(column).where(column.is_not(None)).distinct()))


def back_up(settings: Settings, folder: Path, progress: Progress = unwatched) -> BackupManifest:
    """The folder appears only when it has all that the store has. If that is too little, it is an error."""
    if folder.exists():
        raise KeepgateError(f"{folder} exists; name a new folder for the backup")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        closing(open_service(settings)) as service,
        tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as name,
        explained(),
    ):
        prepare_stores(service)
        partial, taken_at = Path(name), service.clock()
        _snapshot(service, partial, progress)
        with lab_in(partial) as copy, copy.read() as db:
            last, needed = head(db), set(_lasting_files(db))
            snapshots = set(db.scalars(select(Run.snapshot).where(Run.status.in_(MAY_RESUME))))
        for store, copied in ((service.blobs, copy.blobs), (service.sealed, copy.sealed)):
            # Snapshots go first, before their runs replace them.
            digests = sorted(store.digests(), key=lambda digest: digest not in snapshots)
            copy_files(store.backend, digests, copied, progress, may_vanish=True)
        files = {"blobs": copy.blobs.digests(), "sealed": copy.sealed.digests()}
        manifest = BackupManifest(
            taken_at=taken_at, head=last, database=digest_of(partial / DATABASE), files=files
        )
        # Of the API processes that share a bucket, only the one at which the lab was set up has it.
        with suppress(FileNotFoundError):
            shutil.copy(worker_file(settings), partial)
        (partial / MANIFEST).write_text(manifest.model_dump_json())
        for path in [*partial.iterdir(), partial]:
            sync(path)
        partial.rename(folder)
        sync(folder.parent)
    if missing := sorted(needed.difference(*files.values())):
        raise KeepgateError(
            f"{folder} was written, but the store lacks files that the lab needs: {listed(missing, 3)}; "
            "back up with the service's own KEEPGATE_BLOB_URL, or put them back from an earlier backup"
        )
    return manifest
