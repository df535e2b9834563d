"""Browsing the ledger."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from keepgate.ledger import Kind
from keepgate_service.context import Db
from keepgate_service.models import LedgerEntry
from keepgate_service.paging import Page, Paging, page

Entry = dict[str, Any]


def find_entries(
    db: Db, paging: Paging, sheet: str | None, kind: Kind | None
) -> tuple[Sequence[LedgerEntry], str | None]:
    filters = {key: value for key, value in {"sheet": sheet, "kind": kind}.items() if value}
    return page(db, select(LedgerEntry).filter_by(**filters), LedgerEntry.seq, paging)


def list_entries(db: Db, paging: Paging, sheet: str | None = None, kind: Kind | None = None) -> Page[Entry]:
    rows, cursor = find_entries(db, paging, sheet, kind)
    return Page[Entry](items=[json.loads(row.line) for row in rows], next_cursor=cursor)
