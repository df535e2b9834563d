"""The ledger's entries, its head, and whether it verifies."""

import json
from collections.abc import Sequence

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from keepgate.ledger import Kind
from keepgate_service.context import Db
from keepgate_service.dashboard.events import event
from keepgate_service.dashboard.verifier import Verifier
from keepgate_service.dashboard.visits import Visit, Visiting
from keepgate_service.errors import NotFound
from keepgate_service.fields import Name
from keepgate_service.models import LedgerEntry
from keepgate_service.paging import Paging
from keepgate_service.store import ledger
from keepgate_service.views.ledger import find_entries
from keepgate_service.views.suggestions import check_names
from keepgate_service.web import NumberInPath, Reader

router = APIRouter(prefix="/ledger")

PAGE = 50
MOST_CHARACTERS = 100_000


class EntryFilter(Paging):
    sheet: Name | None = None
    kind: Kind | None = None


def _entries(db: Db, visit: Visit) -> tuple[Sequence[LedgerEntry], str | None]:
    wanted = EntryFilter.model_validate(visit.query | {"limit": PAGE})
    check_names(db, sheet=wanted.sheet)
    return find_entries(db, wanted, wanted.sheet, wanted.kind)


@router.get("")
def ledger_page(_: Reader, visit: Visiting) -> Response:
    """The entries. Opening it starts a check of the whole ledger, if one is due."""
    verifier: Verifier = visit.request.app.state.verifier
    with visit.service.read() as db:
        head = ledger.head(db)
        rows, cursor = visit.filtered(lambda: _entries(db, visit)) or ((), None)
    if verifier.is_due(head):
        verifier.start(head)
    return visit.page(
        "ledger.html",
        head=head,
        checking=verifier.is_working,
        check=verifier.last,
        events=[event(row) for row in rows],
        next_cursor=cursor,
        kinds=list(Kind),
    )


@router.post("/verify")
def verify_again(_: Reader, visit: Visiting) -> Response:
    """Check the whole ledger now."""
    with visit.service.read() as db:
        visit.request.app.state.verifier.start(ledger.head(db))
    return RedirectResponse("/ledger", 303)


@router.get("/{seq}")
def entry_page(_: Reader, visit: Visiting, seq: NumberInPath) -> Response:
    """One entry, as it is stored."""
    with visit.service.read() as db:
        row, head = db.get(LedgerEntry, seq), ledger.head(db)
    if row is None:
        raise NotFound(f"the ledger has no entry {seq}; its head is entry {head.seq}")
    told = event(row)
    data = json.dumps(told.data, indent=2, ensure_ascii=False)
    shown = data[:MOST_CHARACTERS]
    return visit.page("entry.html", row=row, event=told, head=head, data=shown, is_cut=shown != data)
