"""Entries about datasets and their sealed slices."""

from typing import Any

from keepgate.entries.base import EntryData
from keepgate.freshness import Overlap
from keepgate.ledger import Kind


class DatasetAdded(EntryData):
    KIND = Kind.DATASET_ADDED
    name: str
    digest: str
    manifest: dict[str, Any]
    """Exactly as it was hashed for `digest`."""
    baselines: dict[str, str]
    """The text of each public baselines file, by its digest."""
    overlaps: list[Overlap] = []
    """Between its splits and those of the datasets before it, both ways."""
    left_out: dict[str, int] = {}


class DatasetVouched(EntryData):
    """The owner says that its slices were not seen in the history that a restore lost."""

    KIND = Kind.DATASET_VOUCHED
    FORMATS = (2,)
    name: str
    digest: str


class SliceOpened(EntryData):
    KIND = Kind.SLICE_OPENED
    slice: str
    baselines: str
    """The text of the slice's baselines file, which was sealed until now."""
