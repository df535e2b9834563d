"""The ledger's format: one line of JSON for each entry, each naming the hash of the one before.

A line is `{"hash":"…",` followed by the rest of an object. The hash is the SHA-256 of that object's exact
bytes without the `hash` member, so checking it never depends on how some library writes JSON.
`keepgate.entries` says what the `data` of each kind holds.
"""

import contextlib
import json
from datetime import datetime
from enum import StrEnum
from typing import Any

import msgspec

from keepgate.canonical import sha256_hex
from keepgate.errors import KeepgateError

FORMAT = 2
"""The one that is written. A ledger may begin in an earlier one, but never goes back to it."""
FORMATS = (1, 2)
GENESIS = "0" * 64
SERVICE = "keepgate"
"""The actor of what no member did: a lapse, an expiry, a verdict."""
_OPENING = '{"hash":"%s",'
_OPENING_LENGTH = len(_OPENING % GENESIS)


class Kind(StrEnum):
    KEY_SET = "key_set"
    MEMBER_ADDED = "member_added"
    MEMBER_REVOKED = "member_revoked"
    TOKEN_REPLACED = "token_replaced"
    DATASET_ADDED = "dataset_added"
    DATASET_VOUCHED = "dataset_vouched"
    STAGED = "staged"
    WITHDRAWN = "withdrawn"
    TAGGED = "tagged"
    REVIEWER_INVITED = "reviewer_invited"
    REVIEWED = "reviewed"
    RELEASED = "released"
    RELEASE_VOIDED = "release_voided"
    HOLD_PLACED = "hold_placed"
    HOLD_LIFTED = "hold_lifted"
    CLAIMED = "claimed"
    ATTEMPT_ENDED = "attempt_ended"
    STOPPED = "stopped"
    RUN_FAILED = "run_failed"
    RETRIED = "retried"
    RECORD = "record"
    SLICE_OPENED = "slice_opened"
    COMPARED = "compared"
    SLICE_SCORED = "slice_scored"
    CONFIRMED = "confirmed"
    """What format 1 called `slice_scored`."""
    VERDICT = "verdict"
    CORRECTION = "correction"
    RESTORED = "restored"


class EntryError(KeepgateError):
    """A line is not an intact ledger entry."""

    code = "unverified"


class Entry[Data](msgspec.Struct, forbid_unknown_fields=True):
    hash: str
    format: int
    seq: int
    prev: str
    at: str
    kind: Kind
    actor: str
    sheet: str | None
    data: Data


class _OfAnyFormat(msgspec.Struct):
    format: int


_ENTRY = msgspec.json.Decoder(Entry[msgspec.Raw])


def write_entry(
    seq: int, prev: str, at: datetime, kind: Kind, actor: str, sheet: str | None, data: dict[str, Any]
) -> tuple[str, str]:
    """The entry's hash and its line, which is ASCII and has no line break."""
    fields = {
        "format": FORMAT,
        "seq": seq,
        "prev": prev,
        "at": at.isoformat(timespec="microseconds"),
        "kind": kind,
        "actor": actor,
        "sheet": sheet,
        "data": data,
    }
    body = json.dumps(fields, separators=(",", ":"), allow_nan=False)
    digest = sha256_hex(body.encode())
    return digest, _OPENING % digest + body[1:]


def read_entry(line: bytes) -> Entry[msgspec.Raw]:
    """Check a line, less its line break, against its own hash. Its data is left as text.

    The caller checks `seq` and `prev`.
    """
    digest = sha256_hex(b"{" + line[_OPENING_LENGTH:])
    if not line.startswith((_OPENING % digest).encode()):
        why = "it was changed after it was written" if line.endswith(b"}") else "it was cut short"
        raise EntryError(f"it does not match its hash: {why}")
    try:
        entry = _ENTRY.decode(line)
    except (ValueError, RecursionError) as error:
        # A later format may have other kinds and keys.
        with contextlib.suppress(ValueError, RecursionError):
            _require_known(msgspec.json.decode(line, type=_OfAnyFormat).format)
        raise EntryError(f"it is not a ledger entry ({error!s:.200})") from error
    _require_known(entry.format)
    if entry.hash != digest:
        raise EntryError("it is not a ledger entry (it has a second hash)")
    return entry


def _require_known(number: int) -> None:
    if number not in FORMATS:
        raise EntryError(f"it has format {number}; upgrade Keepgate to read it")
