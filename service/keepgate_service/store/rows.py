"""Results by row, from the store. No file may be read under the write lock."""

import logging
from functools import lru_cache, partial

from sqlalchemy import select

from keepgate.errors import KeepgateError
from keepgate.manifest import HeldOut, Manifest
from keepgate.rows.split import Columns, SplitRows
from keepgate.rules.row_reader import RowReader
from keepgate_service.blobs import Blob
from keepgate_service.context import Db, Service
from keepgate_service.errors import NotFound
from keepgate_service.models import Checkpoint, Run

log = logging.getLogger(__name__)


def rows_of_run(db: Db, run: Run) -> Blob:
    """The file for its latest checkpoint that has one."""
    stored = select(Checkpoint.by_row).where(Checkpoint.run == run.id, Checkpoint.by_row.is_not(None))
    if digest := db.scalar(stored.order_by(Checkpoint.step.desc()).limit(1)):
        return db.service.blobs.blob(digest)
    raise NotFound(f"run {run.id} has no results by row")


def row_reader(service: Service, manifest: Manifest, split: HeldOut) -> RowReader:
    return RowReader(
        partial(_split_rows, service, split, split in manifest.sealed),
        partial(_run_columns, service, split.rows),
        manifest.terms.main,
        _bits_of,
    )


def _bits_of(marks: bytes) -> int | None:
    from keepgate.rows.columns import bits_by_numpy

    return bits_by_numpy(marks)


def _run_columns(service: Service, rows: int, digest: str) -> Columns:
    # Only judging needs NumPy, so the service starts without it.
    from keepgate.rows.columns import BadRows, unpack

    try:
        return unpack(service.blobs.view(digest), rows)
    except BadRows as error:
        log.warning("the results by row %s count as missing: %s", digest, error)
        return {}


@lru_cache(maxsize=4)
def _split_rows(service: Service, split: HeldOut, is_sealed: bool) -> SplitRows:
    from keepgate.rows.stored import split_rows

    try:
        return split_rows(split, (service.sealed if is_sealed else service.blobs).view)
    except KeepgateError as error:
        # As a refusal, this would make a worker drop the report that needed the file.
        raise RuntimeError(f"a dataset's own file cannot be read: {error}") from error
