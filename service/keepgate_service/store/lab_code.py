"""Reading the code that labs have uploaded."""

from functools import lru_cache

from sqlalchemy import select

from keepgate.labcode.archive import ArchivedFile, CodeError, list_archive
from keepgate.labcode.lock import MAX_LOCK_BYTES, locked_requirements
from keepgate.labcode.strays import program_digest
from keepgate.sheet.parts import LabCode
from keepgate_service.blobs import BlobStore
from keepgate_service.context import Db
from keepgate_service.errors import Invalid
from keepgate_service.models import LabFile


@lru_cache(maxsize=32)
def files_in(blobs: BlobStore, archive: str, *, is_new: bool = False) -> dict[str, ArchivedFile]:
    with blobs.blob(archive).open() as stored:
        return {file.path: file for file in list_archive(stored, is_new=is_new)}


def content_of(blobs: BlobStore, archive: str, file: ArchivedFile) -> bytes:
    with blobs.blob(archive).open() as stored:
        stored.seek(file.offset)
        return stored.read(file.size)


def dependencies(blobs: BlobStore, lock: str | None) -> list[str]:
    if lock and blobs.size(lock) > MAX_LOCK_BYTES:
        raise CodeError(f"the lock is larger than {MAX_LOCK_BYTES // 2**20} MiB")
    return locked_requirements(blobs.read(lock).decode(errors="replace")) if lock else []


def checked_program(db: Db, pins: LabCode) -> str:
    """The program's digest. The client checked the files too, but a lab may speak HTTP for itself."""
    # Only what a lab has sent, since a digest could name any stored file, and its run would be given it.
    uploaded = set(db.scalars(select(LabFile.digest).where(LabFile.digest.in_(pins.files))))
    if missing := pins.files - uploaded:
        raise Invalid(f"no lab has uploaded the file {min(missing)}; in `weights`, give its path instead")
    try:
        dependencies(db.service.blobs, pins.lock)
        return program_digest(pins, files_in(db.service.blobs, pins.archive, is_new=True).values())
    except CodeError as error:
        raise Invalid(str(error), "bad_code") from None
