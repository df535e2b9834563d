from fastapi import APIRouter

from keepgate_service.fields import Passphrase, Phrase, Reason
from keepgate_service.members.keys import unlock
from keepgate_service.paging import Page
from keepgate_service.releases import holds, inbox, releasing
from keepgate_service.releases.holds import HoldView
from keepgate_service.runs import control
from keepgate_service.sheets.schemas import SheetView
from keepgate_service.sheets.views import sheet_view
from keepgate_service.web import NameInPath, Owner, Reader, Running

router = APIRouter(prefix="/v1", tags=["releases"])


class TypedRelease(Passphrase):
    phrase: Phrase


@router.post("/sheets/{name}/release")
def release_sheet(service: Running, caller: Owner, name: NameInPath, body: TypedRelease) -> SheetView:
    unlocked = unlock(service, caller, body.passphrase)
    with service.write() as db:
        return sheet_view(db, releasing.release(db, unlocked, name, body.phrase))


@router.post("/sheets/{name}/revoke")
def revoke_release(
    service: Running, caller: Owner, name: NameInPath, body: Reason | None = None
) -> SheetView:
    with service.write() as db:
        return sheet_view(db, releasing.revoke(db, caller, name, body.reason if body else None))


@router.post("/sheets/{name}/stop")
def stop_sheet(service: Running, caller: Owner, name: NameInPath, body: Reason | None = None) -> SheetView:
    with service.write() as db:
        return sheet_view(db, control.stop(db, caller, name, body.reason if body else None))


@router.post("/sheets/{name}/retry")
def retry_sheet(service: Running, caller: Owner, name: NameInPath, body: Passphrase) -> SheetView:
    unlocked = unlock(service, caller, body.passphrase)
    with service.write() as db:
        return sheet_view(db, control.retry(db, unlocked, name))


@router.get("/holds")
def list_holds(service: Running, _: Reader) -> Page[HoldView]:
    with service.read() as db:
        return Page(items=holds.active_holds(db), next_cursor=None)


@router.post("/holds", status_code=201)
def place_hold(service: Running, caller: Owner, body: holds.NewHold) -> HoldView:
    with service.write() as db:
        return holds.place_hold(db, caller, body)


@router.post("/holds/{name}/lift")
def lift_hold(service: Running, caller: Owner, name: NameInPath, body: Passphrase) -> HoldView:
    unlocked = unlock(service, caller, body.passphrase)
    with service.write() as db:
        return holds.lift_hold(db, unlocked, name)


@router.get("/inbox")
def get_inbox(service: Running, _: Reader) -> inbox.Inbox:
    with service.read() as db:
        return inbox.inbox(db)
