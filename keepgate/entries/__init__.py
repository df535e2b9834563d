"""What each kind of ledger entry holds. The service writes these types, and the verifier reads them.

A field that is added to a type needs a default, which is what the entries written without it are read as.
"""

from msgspec import Raw

from keepgate.entries import datasets, lab, members, releases, runs, sheets, verdicts
from keepgate.entries.base import TYPES, EntryData
from keepgate.ledger import Entry, EntryError
from keepgate.structs import from_text

__all__ = ["EntryData", "datasets", "lab", "members", "releases", "runs", "sheets", "typed_data", "verdicts"]


def typed_data(entry: Entry[Raw]) -> EntryData:
    """The entry's data, as the type that its kind has in its format."""
    data_type = TYPES.get((entry.format, entry.kind))
    if data_type is None:
        raise EntryError(f"format {entry.format} has no entry of this kind")
    try:
        return from_text(entry.data, data_type)
    except ValueError as error:
        raise EntryError(f"its data is not what such an entry holds ({error!s:.200})") from error
