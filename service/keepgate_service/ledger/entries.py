"""Browsing the ledger, and correcting it in the only way there is: with another entry."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, StrictInt
from sqlalchemy import select

from keepgate.ledger import Kind
from keepgate_service.context import Db
from keepgate_service.errors import Forbidden, NotFound
from keepgate_service.fields import MAX_ID, Body, FilledText
from keepgate_service.ledger.store import append
from keepgate_service.members.accounts import Caller
from keepgate_service.models import LedgerEntry
from keepgate_service.paging import Page, Paging, page
from keepgate_service.sheets.lookup import find_sheet

Entry = dict[str, Any]


class Correction(Body):
    entry: Annotated[StrictInt, Field(ge=1, le=MAX_ID)]
    text: FilledText


def find_entries(
    db: Db, paging: Paging, sheet: str | None, kind: Kind | None
) -> tuple[Sequence[LedgerEntry], str | None]:
    filters = {key: value for key, value in {"sheet": sheet, "kind": kind}.items() if value}
    return page(db, select(LedgerEntry).filter_by(**filters), LedgerEntry.seq, paging)


def list_entries(db: Db, paging: Paging, sheet: str | None = None, kind: Kind | None = None) -> Page[Entry]:
    rows, cursor = find_entries(db, paging, sheet, kind)
    return Page[Entry](items=[json.loads(row.line) for row in rows], next_cursor=cursor)


def correct(db: Db, caller: Caller, correction: Correction) -> Entry:
    caller.require("owner", "lab")
    target = db.get(LedgerEntry, correction.entry)
    if target is None:
        raise NotFound(f"the ledger has no entry {correction.entry}")
    if caller.role == "lab" and (target.sheet is None or find_sheet(db, target.sheet).lab != caller.name):
        raise Forbidden("a lab may correct only the entries of its own sheets; ask the owner")
    data = {"entry": target.seq, "hash": target.hash, "text": correction.text}
    entry: Entry = json.loads(append(db, Kind.CORRECTION, caller.name, target.sheet, data).line)
    return entry
