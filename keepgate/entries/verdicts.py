"""Entries about a sheet's scores on its slice, and its verdict."""

from typing import Any, ClassVar, Self

from keepgate.entries.base import EntryData
from keepgate.entries.runs import Scored
from keepgate.ledger import Kind
from keepgate.rules.results import Pairing
from keepgate.rules.verdict import Decision, without_words


class SliceScore(Scored, kw_only=True):
    run: int
    arm: str
    seed: int


class Compared(EntryData):
    """What the rules need of the rows, worked out by the service from the files that the records name."""

    KIND = Kind.COMPARED
    FORMATS = (2,)
    panel: dict[str, Pairing]
    slice: dict[str, Pairing]


class SliceScored(EntryData):
    KIND = Kind.SLICE_SCORED
    FORMATS: ClassVar[tuple[int, ...]] = (2,)
    slice: str | None
    scores: list[SliceScore]
    """Empty if the slice could not be scored."""


class SliceScoredInFormat1(SliceScored):
    KIND = Kind.CONFIRMED
    FORMATS = (1,)


class Decided(Decision, EntryData):
    KIND = Kind.VERDICT

    @classmethod
    def of(cls, decision: Decision) -> Self:
        return cls(**{name: getattr(decision, name) for name in cls.__struct_fields__})

    def as_written(self) -> dict[str, Any]:
        return without_words(super().as_written())
