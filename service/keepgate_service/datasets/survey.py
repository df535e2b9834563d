"""Comparing the datasets that an earlier version stored, which knew less of what they share."""

import tempfile
from pathlib import Path

from sqlalchemy import select

from keepgate.manifest import read_manifest
from keepgate_service.context import Service
from keepgate_service.models import Dataset, Survey
from keepgate_service.store.slices import remember_overlaps

from .job import INDEXES


def survey_datasets(service: Service) -> None:
    """Before the service takes a request. It has work to do only once."""
    with service.read() as db:
        surveyed = set(db.scalars(select(Survey.dataset)))
        texts = dict(db.execute(select(Dataset.digest, Dataset.manifest).order_by(Dataset.id)).all())
    if texts.keys() <= surveyed:
        return
    from .overlaps import at_hand, measure  # The service otherwise starts without NumPy.

    with tempfile.TemporaryDirectory(dir=service.blobs.scratch) as folder:
        places = service.blobs, service.sealed, Path(folder), service.settings.home / INDEXES
        stored = {digest: at_hand(read_manifest(text), *places) for digest, text in texts.items()}
        for digest in (digest for digest in stored if digest not in surveyed):
            others = [dataset for other, dataset in stored.items() if other in surveyed]
            overlaps = measure(stored[digest], others)
            with service.write() as db:
                remember_overlaps(db, overlaps)
                db.merge(Survey(dataset=digest))
            surveyed.add(digest)
