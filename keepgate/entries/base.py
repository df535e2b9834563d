"""What all the types of entry share."""

from datetime import datetime
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from keepgate import ledger
from keepgate.ledger import Kind
from keepgate.structs import Struct, as_json, from_json

AwareDatetime = Annotated[datetime, Meta(tz=True)]

TYPES: dict[tuple[int, Kind], type["EntryData"]] = {}
"""By format and kind. A class that sets `KIND` enters itself."""


class EntryData(Struct):
    KIND: ClassVar[Kind]
    FORMATS: ClassVar[tuple[int, ...]] = ledger.FORMATS
    """The ledger formats in which entries of that kind have this type."""

    def __init_subclass__(cls) -> None:
        if "KIND" in vars(cls):
            TYPES.update({(number, cls.KIND): cls for number in cls.FORMATS})

    def as_written(self) -> dict[str, Any]:
        """As JSON. It is read back first, so that nothing is written that a verifier could not read."""
        data: dict[str, Any] = as_json(from_json(as_json(self), type(self)))
        return data
