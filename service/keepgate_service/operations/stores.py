"""Making sure that a service finds the lab's files, and taking them along when the lab moves to a bucket."""

import logging
import shutil

from sqlalchemy import select

from keepgate.errors import KeepgateError
from keepgate.files import digest_of
from keepgate_service.blobs import DIGEST, BlobStore
from keepgate_service.context import Service
from keepgate_service.models import Dataset

log = logging.getLogger(__name__)


def prepare_stores(service: Service) -> None:
    place = "KEEPGATE_BLOB_URL" if service.settings.blob_url else "KEEPGATE_HOME"
    try:
        if service.settings.blob_url:
            _copy_to_bucket(service.blobs)
            _copy_to_bucket(service.sealed)
        with service.read() as db:
            manifest = db.scalar(select(Dataset.manifest).order_by(Dataset.id).limit(1))
        are_missing = manifest and not any(map(service.blobs.has, DIGEST.findall(manifest)))
    except OSError as error:
        raise KeepgateError(f"cannot use {place}: {error}") from error
    if are_missing:
        raise KeepgateError(
            f"the lab's files are not where {place} says; give every API process the same KEEPGATE_BLOB_URL, "
            "or else the same KEEPGATE_HOME"
        )


def _copy_to_bucket(store: BlobStore) -> None:
    """Whatever the store's folder holds from before. A copy that is cut short goes on at the next start."""
    folder = store.scratch.parent
    local = {path.name for path in folder.iterdir() if DIGEST.fullmatch(path.name)}
    # Even with nothing to copy, one request shows whether the bucket can be used.
    next(store.backend.listed(), None)
    for digest in sorted(local.difference(store.digests()) if local else ()):
        if digest_of(folder / digest) != digest:
            raise KeepgateError(f"{folder / digest} is damaged; put it back from a backup")
        with store.incoming() as path:
            shutil.copyfile(folder / digest, path)
            store.adopt(path, digest)
    if local:
        log.info("the bucket has every file of %s, so they may be removed from there", folder)
