"""Browsing the ledger."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json
from sqlalchemy import select

from keepgate.ledger import Kind
from keepgate_service.context import Db
from keepgate_service.models import LedgerEntry
from keepgate_service.paging import Page, Paging, page
from keepgate_service.store.ledger import EXPORT_BATCH

Entry = dict[str, Any]

PAGE_BYTES = 2 * 2**20


def find_entries(
    db: Db, paging: Paging, sheet: str | None, kind: Kind | None
) -> tuple[Sequence[LedgerEntry], str | None]:
    """A page, which ends early once it holds `PAGE_BYTES`."""
    filters = {key: value for key, value in {"sheet": sheet, "kind": kind}.items() if value}
    query, cursor = select(LedgerEntry).filter_by(**filters), paging.cursor
    found: list[LedgerEntry] = []
    size = 0
    while True:
        part = paging.model_copy(
            update={"limit": min(EXPORT_BATCH, paging.limit - len(found)), "cursor": cursor}
        )
        rows, cursor = page(db, query, LedgerEntry.seq, part)
        found += rows
        size += sum(len(row.line) for row in rows)
        if cursor is None or len(found) == paging.limit or size >= PAGE_BYTES:
            return found, cursor


def list_entries(db: Db, paging: Paging, sheet: str | None = None, kind: Kind | None = None) -> Page[Entry]:
    rows, cursor = find_entries(db, paging, sheet, kind)
    return Page[Entry](items=[from_json(row.line) for row in rows], next_cursor=cursor)
