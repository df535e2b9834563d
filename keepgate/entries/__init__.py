"""What each kind of ledger entry holds. The service writes these types, and the verifier reads them.

A field that is added to a type needs a default, which is what the entries written without it are read as.
"""

from typing import Any

from pydantic import ValidationError

from keepgate.entries import datasets, lab, members, releases, runs, sheets, verdicts
from keepgate.entries.base import TYPES, EntryData
from keepgate.ledger import Entry, EntryError

__all__ = ["EntryData", "datasets", "lab", "members", "releases", "runs", "sheets", "typed", "verdicts"]


def typed(entry: Entry[Any]) -> Entry[EntryData]:
    """The entry with its data as the type that its kind has in its format."""
    data_type = TYPES.get((entry.format, entry.kind))
    if data_type is None:
        raise EntryError(f"format {entry.format} has no entry of this kind")
    if type(entry.data) is data_type:
        return entry
    try:
        return entry._replace(data=data_type.model_validate(entry.data))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ("data", *first["loc"])))
        raise EntryError(f"it is not what such an entry holds ({place:.80}: {first['msg']:.200})") from error
