"""Entries about datasets and their sealed slices."""

from typing import Any

from keepgate.entries.base import EntryData
from keepgate.ledger import Kind


class DatasetAdded(EntryData):
    KIND = Kind.DATASET_ADDED
    name: str
    digest: str
    manifest: dict[str, Any]
    """Exactly as it was hashed for `digest`."""
    baselines: dict[str, str]
    """The text of each public baselines file, by its digest."""


class SliceOpened(EntryData):
    KIND = Kind.SLICE_OPENED
    slice: str
    baselines: str
    """The text of the slice's baselines file, which was sealed until now."""
