"""Entries about the ledger itself: a correction to an entry, and a restore from a backup."""

from keepgate.entries.base import AwareDatetime, EntryData
from keepgate.ledger import Kind
from keepgate.sheet.facts import Frozen


class Correction(EntryData):
    KIND = Kind.CORRECTION
    entry: int
    hash: str
    text: str


class Head(Frozen):
    seq: int
    hash: str


class Restored(EntryData):
    KIND = Kind.RESTORED
    taken_at: AwareDatetime
    head: Head
    """The backup's last entry."""
    releases: list[str]
    """The sheets whose unused release is void."""
    slices: list[str]
    """Those that may have been opened after the backup was taken, and so are spent."""
