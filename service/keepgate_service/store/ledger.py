"""The one way into the ledger, and the ways to read it."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Raw
from sqlalchemy import bindparam, func, select

from keepgate.entries import EntryData
from keepgate.entries.lab import Head
from keepgate.ledger import GENESIS, SERVICE, Entry, write_entry
from keepgate.structs import from_text
from keepgate_service.context import Db, Service
from keepgate_service.errors import Unauthorized
from keepgate_service.models import LedgerEntry, Member

EXPORT_BATCH = 16
"""Entries read at a time. One record can take megabytes."""
EXPORT_BYTES = 2**20
_BETWEEN = (
    select(LedgerEntry.seq, LedgerEntry.line)
    .where(LedgerEntry.seq > bindparam("after"), LedgerEntry.seq <= bindparam("last"))
    .order_by(LedgerEntry.seq)
    .execution_options(yield_per=EXPORT_BATCH)
)
_LAST = (
    select(LedgerEntry.seq, LedgerEntry.hash, func.substr(LedgerEntry.line, 1, 256))
    .order_by(LedgerEntry.seq.desc())
    .limit(1)
)
_REVOKED_AT = select(Member.revoked_at).where(Member.name == bindparam("name"))


def head(db: Db) -> Head:
    if "head" not in db.info:
        seq, digest, opening = db.ask(_LAST).first() or (0, GENESIS, "")
        # No entry is dated before the last one, whatever the clock of the process that wrote that said.
        if written := re.search(r'"at":"([^"]+)"', opening):
            last_at = datetime.fromisoformat(written[1])
            db.service.time.reach(last_at)
            db.now = max(db.now, last_at)
        db.info["head"] = Head(seq=seq, hash=digest)
    known: Head = db.info["head"]
    return known


def require_not_revoked(db: Db, actor: str) -> None:
    """A token is checked when its request arrives, and may be revoked before that gets the writer lock."""
    checked = db.info.setdefault("actors", {SERVICE})
    if actor not in checked:
        # Not through the session, which would flush whatever the caller has half done.
        if db.connection().scalar(_REVOKED_AT, {"name": actor}):
            raise Unauthorized(f"{actor} was revoked while this request was under way; nothing was changed")
        checked.add(actor)


def append(db: Db, actor: str, sheet: str | None, data: EntryData) -> LedgerEntry:
    require_not_revoked(db, actor)
    last, kind = head(db), data.KIND
    digest, line = write_entry(last.seq + 1, last.hash, db.now, kind, actor, sheet, data.as_written())
    entry = LedgerEntry(seq=last.seq + 1, hash=digest, prev=last.hash, kind=kind, sheet=sheet, line=line)
    db.add(entry)
    db.info["head"] = Head(seq=entry.seq, hash=digest)
    return entry


def data_of(line: str) -> dict[str, Any]:
    data: dict[str, Any] = from_text(line, dict)["data"]
    return data


def read_data[Data: EntryData](line: str, data_type: type[Data]) -> Data:
    return from_text(from_text(line, Entry[Raw]).data, data_type)


def export(service: Service, last: int) -> Iterator[str]:
    """Entries 1 to `last` as JSON Lines. They never change, so no snapshot is held while a client reads."""
    done = 0
    while done < last:
        lines, size = [], 0
        with service.read() as db, db.ask(_BETWEEN, after=done, last=last) as rows:
            for seq, line in rows:
                lines.append(line)
                done = seq
                if (size := size + len(line)) > EXPORT_BYTES:
                    break
        if not lines:
            return
        yield "\n".join([*lines, ""])
