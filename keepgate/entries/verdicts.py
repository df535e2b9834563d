"""Entries about a sheet's scores on its slice, and its verdict."""

from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from keepgate.entries.base import EntryData
from keepgate.entries.runs import Scored
from keepgate.ledger import Kind
from keepgate.rules.verdict import Decision, without_words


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

    @model_serializer(mode="wrap")
    def _as_codes(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return without_words(dump(self)) if self.deciding_arm else dump(self)
