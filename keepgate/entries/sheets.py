"""Entries about a sheet before its release."""

from typing import Literal

from keepgate.entries.base import EntryData
from keepgate.ledger import Kind


class Staged(EntryData, kw_only=True):
    KIND = Kind.STAGED
    revision: int
    digest: str
    sheet: str
    """Canonical JSON, whose SHA-256 is `digest`."""
    reason: str | None = None
    tags: list[str]
    """Its own, and those that it inherits."""


class Withdrawn(EntryData):
    KIND = Kind.WITHDRAWN
    reason: str | None = None


class Tagged(EntryData):
    KIND = Kind.TAGGED
    tags: list[str]


class Reviewed(EntryData):
    KIND = Kind.REVIEWED
    verdict: Literal["FIT", "NOT_FIT"]
    measures: str
    computable: str
    reachable: str
    timely: str
    revision: int
    digest: str
    invited_by: str | None = None
    comment: str | None = None
    answers: list[int] = []
    """The entries that found the same experiment NOT_FIT, which a FIT's comment answers."""
