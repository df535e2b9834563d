"""A sheet's registration, and every step that a member can take on it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, Json
from sqlalchemy import select

from keepgate.ledger import Kind
from keepgate_service.context import Db
from keepgate_service.dashboard.events import Event, event
from keepgate_service.dashboard.visits import Visit, Visiting
from keepgate_service.errors import Conflict
from keepgate_service.fields import Name, Passphrase, Reason
from keepgate_service.models import LedgerEntry, StagedSheet
from keepgate_service.releases import gate
from keepgate_service.routes import releases, sheets
from keepgate_service.runs.queue import retryable
from keepgate_service.sheets.schemas import DigestPrefix, NewReview, NewTags
from keepgate_service.states import SheetState
from keepgate_service.store.accounts import READERS, Caller
from keepgate_service.store.sheets import definition_of, find_sheet
from keepgate_service.views import sheets as views
from keepgate_service.views.changes import SheetComparison, compare
from keepgate_service.views.suggestions import check_names
from keepgate_service.web import Anyone, Lab, NameInPath, Owner, Reader

router = APIRouter(prefix="/sheets/{name}")

MOST_EVENTS = 30
MOST_ANCESTORS = 8


class ReviewForm(NewReview):
    builds_on: Json[dict[Name, DigestPrefix]] = Field(default_factory=dict)


def offers(db: Db, caller: Caller, sheet: StagedSheet) -> set[str]:
    """The steps to show a form for. The gate decides again when one is sent."""
    rules = {
        "owner": {"release": gate.RELEASABLE, "revoke": gate.REVOKE},
        "lab": {"review": gate.REVIEW, "withdraw": gate.WITHDRAW},
        "reviewer": {"review": gate.REVIEW},
    }.get(caller.role, {})
    case = gate.Case(db, sheet, caller)
    steps = {step for step in rules if not gate.refusal(rules[step], case)}
    if caller.role == "owner":
        if sheet.state in (SheetState.RUNNING, SheetState.CONFIRMING):
            steps.add("stop")
        if db.scalar(select(StagedSheet.id).where(StagedSheet.id == sheet.id, retryable())):
            steps.add("retry")
    return steps


def _timeline(db: Db, name: str) -> list[Event]:
    """Newest first. A sheet can have thousands of records, and its result lists them."""
    about = LedgerEntry.sheet == name, LedgerEntry.kind.not_in((Kind.RECORD, Kind.RUN_FAILED))
    rows = select(LedgerEntry).where(*about).order_by(LedgerEntry.seq.desc()).limit(MOST_EVENTS)
    return [event(row) for row in db.scalars(rows)]


def _ancestors(db: Db, sheet: StagedSheet) -> list[StagedSheet]:
    found: list[StagedSheet] = []
    while sheet.parent and len(found) < MOST_ANCESTORS:
        sheet = find_sheet(db, sheet.parent)
        found.insert(0, sheet)
    return found


@router.get("")
def sheet_page(
    caller: Anyone,
    visit: Visiting,
    name: NameInPath,
    revision: sheets.RevisionNumber = None,
    read: sheets.RevisionNumber = None,
) -> Response:
    """All that a release signs. `revision` picks the diff to show; `read` is the one first opened."""
    caller.require(*READERS, sheet=name)
    with visit.service.read() as db:
        sheet = find_sheet(db, name)
        # An invitation is good for one sheet, and for neither the ledger nor the state of other sheets.
        is_reader = caller.role in READERS
        view = views.sheet_view(db, sheet, caller)
        needs: dict[str, list[Any]] = defaultdict(list)
        for bar in view.fitness["bars"]:
            needs[bar["bar"]] += [bar] if bar["needs"] else []
        return visit.page(
            "sheet.html",
            sheet=view,
            needs=needs,
            definition=definition_of(db, sheet),
            offers=offers(db, caller, sheet),
            diff=views.diff(db, sheet, None, revision),
            read=read or sheet.revision,
            amendment=views.diff(db, sheet, read, None) if read and read < sheet.revision else None,
            timeline=_timeline(db, name) if is_reader else [],
            ancestors=_ancestors(db, sheet) if is_reader else [],
        )


@router.get("/diff")
def diff_page(_: Reader, visit: Visiting, name: NameInPath) -> Response:
    """What differs from the sheet that the query's `against` names, or else from the parent."""
    with visit.service.read() as db:
        sheet = views.sheet_view(db, find_sheet(db, name))
        other = visit.query.get("against", "").replace("\0", "") or sheet.parent

        def compared(other: str) -> SheetComparison:
            check_names(db, "against", sheet=other)
            return compare(db, other, name)

        return visit.page("diff.html", sheet=sheet, found=other and visit.filtered(lambda: compared(other)))


def _step(
    visit: Visit, caller: Caller, name: str, route: Callable[..., Any], body: type[BaseModel], then: str = ""
) -> Response:
    """Send the form to the API's own route."""
    return visit.act(
        lambda: route(visit.service, caller, name, body.model_validate(visit.filled)), f"/sheets/{name}{then}"
    )


@router.post("/review")
def review(caller: Anyone, visit: Visiting, name: NameInPath) -> Response:
    """Record a TEST FITNESS review."""
    caller.require("lab", sheet=name)
    return _step(visit, caller, name, sheets.review_sheet, ReviewForm)


@router.post("/withdraw")
def withdraw(caller: Lab, visit: Visiting, name: NameInPath) -> Response:
    """Withdraw a sheet that has not run."""
    return _step(visit, caller, name, sheets.withdraw_sheet, Reason)


@router.post("/release")
def release(caller: Owner, visit: Visiting, name: NameInPath) -> Response:
    """Sign the release, unless the sheet was amended after the form was opened."""
    read = visit.form.pop("digest", None)
    with visit.service.read() as db:
        is_amended = read not in (None, find_sheet(db, name).digest)
    if is_amended:
        visit.form.pop("phrase", None)
        why = "it was amended while you had it open; read what changed before you release it"
        return visit.again(Conflict(why, "amended_since"), f"/sheets/{name}")
    visit.form.setdefault("page", f"/sheets/{name}")
    return _step(visit, caller, name, releases.release_sheet, releases.TypedRelease, "/result")


@router.post("/revoke")
def revoke(caller: Owner, visit: Visiting, name: NameInPath) -> Response:
    """Take back an unused release."""
    return _step(visit, caller, name, releases.revoke_release, Reason)


@router.post("/stop")
def stop(caller: Owner, visit: Visiting, name: NameInPath) -> Response:
    """Stop all of the sheet's runs."""
    return _step(visit, caller, name, releases.stop_sheet, Reason, "/result")


@router.post("/retry")
def retry(caller: Owner, visit: Visiting, name: NameInPath) -> Response:
    """Queue the sheet's failed work again."""
    return _step(visit, caller, name, releases.retry_sheet, Passphrase, "/result")


@router.post("/tag")
def tag(caller: Owner, visit: Visiting, name: NameInPath) -> Response:
    """Add tags, which people part with commas or spaces."""
    tags = visit.form.get("tags", "").replace(",", " ").split()
    return visit.act(
        lambda: sheets.tag_sheet(visit.service, caller, name, NewTags(tags=tags)), f"/sheets/{name}"
    )
