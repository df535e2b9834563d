"""The owner's routes: releases, stops, retries, holds and the inbox."""

from fastapi import APIRouter, Response

from keepgate_service.fields import Passphrase, Phrase, Reason
from keepgate_service.paging import Page
from keepgate_service.releases import holds, releasing
from keepgate_service.releases.holds import HoldView
from keepgate_service.runs import control
from keepgate_service.sheets.schemas import SheetView
from keepgate_service.store.keys import unlock
from keepgate_service.views import holds as views
from keepgate_service.views import inbox
from keepgate_service.views.holds import HoldWithReach
from keepgate_service.views.sheets import as_it_stands, sheet_view
from keepgate_service.web import NameInPath, Owner, Reader, ServiceDep, answer

router = APIRouter(prefix="/v1", tags=["releases"])


class TypedRelease(Passphrase):
    phrase: Phrase


@router.post("/sheets/{name}/release")
def release_sheet(service: ServiceDep, caller: Owner, name: NameInPath, body: TypedRelease) -> SheetView:
    """Release a sheet that was found FIT. Needs its typed phrase and the owner's passphrase."""
    unlocked = unlock(service, caller, body.passphrase)
    # The answer is made under the lock, or a worker could have claimed the sheet by then.
    with service.write() as db:
        return sheet_view(db, releasing.release(db, unlocked, name, body.phrase))


@router.post("/sheets/{name}/revoke")
def revoke_release(
    service: ServiceDep, caller: Owner, name: NameInPath, body: Reason | None = None
) -> SheetView:
    """Take back a release whose runs have not started."""
    with service.write() as db:
        releasing.revoke(db, caller, name, body.reason if body else None)
    return as_it_stands(service, name, caller)


@router.post("/sheets/{name}/stop")
def stop_sheet(service: ServiceDep, caller: Owner, name: NameInPath, body: Reason | None = None) -> SheetView:
    """Stop all of a sheet's runs."""
    with service.write() as db:
        control.stop(db, caller, name, body.reason if body else None)
    # A verdict that this brings about is given just after the commit.
    return as_it_stands(service, name, caller)


@router.post("/sheets/{name}/retry")
def retry_sheet(service: ServiceDep, caller: Owner, name: NameInPath, body: Passphrase) -> SheetView:
    """Queue a sheet's failed work again. Needs the owner's passphrase."""
    unlocked = unlock(service, caller, body.passphrase)
    with service.write() as db:
        control.retry(db, unlocked, name)
    return as_it_stands(service, name, caller)


@router.get("/holds")
def list_holds(service: ServiceDep, _: Reader) -> Page[HoldWithReach]:
    """The holds that are in place, and how many sheets each covers."""
    with service.read() as db:
        return Page(items=views.list_holds(db), next_cursor=None)


@router.post("/holds", status_code=201)
def place_hold(service: ServiceDep, caller: Owner, body: holds.NewHold) -> HoldWithReach:
    """Keep sheets with a tag from starting."""
    with service.write() as db:
        return views.with_reach(db, holds.place_hold(db, caller, body))


@router.post("/holds/{name}/lift")
def lift_hold(service: ServiceDep, caller: Owner, name: NameInPath, body: Passphrase) -> HoldView:
    """Lift a hold. Needs the owner's passphrase."""
    unlocked = unlock(service, caller, body.passphrase)
    with service.write() as db:
        return holds.lift_hold(db, unlocked, name)


@router.get("/inbox", response_model=inbox.Inbox)
def get_inbox(service: ServiceDep, _: Reader) -> Response:
    """What waits for whom."""
    with service.read() as db:
        return answer(inbox.inbox(db))
