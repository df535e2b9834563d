"""Entries about a sheet's scores on its slice, and its verdict."""

from keepgate.entries.base import EntryData
from keepgate.entries.runs import Scored
from keepgate.ledger import Kind
from keepgate.rules.verdict import Decision


class SliceScore(Scored):
    run: int
    arm: str
    seed: int


class Confirmed(EntryData):
    KIND = Kind.CONFIRMED
    slice: str | None
    scores: list[SliceScore]
    """Empty if the slice could not be scored."""


class Decided(EntryData, Decision):
    KIND = Kind.VERDICT
