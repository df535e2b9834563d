"""Reading a line. Most are records, which take half the time if they are parsed straight into their type."""

from typing import Any, TypedDict

from pydantic import TypeAdapter, ValidationError, with_config

from keepgate.entries.runs import Record
from keepgate.ledger import FORMATS, Entry, Kind, hash_and_body, read_entry


@with_config(extra="forbid")
class _RecordBody(TypedDict):
    format: Any
    seq: Any
    prev: Any
    at: Any
    kind: Kind
    actor: Any
    sheet: Any
    data: Record


_RECORD_BODY = TypeAdapter(_RecordBody)


def read_line(line: bytes) -> Entry[Any]:
    """As `read_entry`, but a sound record's data has its type already."""
    if b'"kind":"record"' in line:
        digest, body = hash_and_body(line)
        try:
            fields = _RECORD_BODY.validator.validate_json(body)
        except ValidationError:
            return read_entry(line)
        if fields["kind"] is Kind.RECORD and fields["format"] in FORMATS:
            return Entry(digest, **fields)
    return read_entry(line)
