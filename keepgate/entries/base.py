"""What all the types of entry share."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from keepgate import ledger
from keepgate.ledger import Kind

TYPES: dict[tuple[int, Kind], type["EntryData"]] = {}
"""By format and kind. A class that sets `KIND` enters itself."""


class Part(BaseModel):
    """An entry's data, or an object within it."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class EntryData(Part):
    KIND: ClassVar[Kind]
    FORMATS: ClassVar[tuple[int, ...]] = ledger.FORMATS
    """The ledger formats in which entries of that kind have this type."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "KIND" in vars(cls):
            TYPES.update({(number, cls.KIND): cls for number in cls.FORMATS})
