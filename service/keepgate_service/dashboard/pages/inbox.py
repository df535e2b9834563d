"""The inbox, and the holds that the owner places and lifts there."""

from collections.abc import Collection

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import func, select

from keepgate.ledger import Kind
from keepgate.rules.verdict import Decision
from keepgate.structs import from_json
from keepgate_service.context import Db
from keepgate_service.dashboard.visits import Visiting
from keepgate_service.fields import Passphrase
from keepgate_service.models import Run, StagedSheet
from keepgate_service.paging import Paging
from keepgate_service.pods.places import list_pods
from keepgate_service.releases.holds import NewHold
from keepgate_service.routes import releases as api
from keepgate_service.states import SheetState
from keepgate_service.store.accounts import READERS
from keepgate_service.views.inbox import inbox
from keepgate_service.views.ledger import list_entries
from keepgate_service.web import Anyone, NameInPath, Owner

router = APIRouter()

LATEST = 6


def _latest_verdicts(db: Db) -> list[tuple[StagedSheet, str]]:
    """Each sheet with its verdict's reason. One that was retried has none, until it is decided again."""
    entries = list_entries(db, Paging(limit=LATEST), kind=Kind.VERDICT).items
    named = select(StagedSheet).where(StagedSheet.name.in_([entry["sheet"] for entry in entries]))
    decided = {sheet.name: sheet for sheet in db.scalars(named.filter_by(state=SheetState.DECIDED))}
    return [
        (decided.pop(entry["sheet"]), from_json(entry["data"], Decision).reason)
        for entry in entries
        if entry["sheet"] in decided
    ]


def progress_of(db: Db, sheets: Collection[str]) -> dict[str, float]:
    """The part of each sheet's steps that is done."""
    sums = select(Run.sheet, func.sum(Run.step), func.sum(Run.last_step)).where(Run.sheet.in_(sheets))
    return {name: done / (steps or 1) for name, done, steps in db.execute(sums.group_by(Run.sheet))}


@router.get("/")
def inbox_page(caller: Anyone, visit: Visiting) -> Response:
    """What waits for whom. An invited reviewer is sent on to the one sheet."""
    if caller.sheet:
        return RedirectResponse(f"/sheets/{caller.sheet}", 303)
    caller.require(*READERS)
    with visit.service.read() as db:
        found = inbox(db)
        return visit.page(
            "inbox.html",
            inbox=found,
            progress=progress_of(db, [sheet.name for sheet in found.running]),
            pods=list_pods(db),
            verdicts=_latest_verdicts(db),
        )


@router.post("/holds")
def place_hold(caller: Owner, visit: Visiting) -> Response:
    """Place a hold, and show in the inbox what it covers."""
    typed = {key: text.strip() for key, text in visit.filled.items()}
    return visit.act(lambda: api.place_hold(visit.service, caller, NewHold.model_validate(typed)), "/#holds")


@router.post("/holds/{name}/lift")
def lift_hold(caller: Owner, visit: Visiting, name: NameInPath) -> Response:
    """Lift a hold."""
    return visit.act(
        lambda: api.lift_hold(visit.service, caller, name, Passphrase.model_validate(visit.filled)), "/"
    )
