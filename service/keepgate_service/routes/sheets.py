"""Routes for staging, reading and reviewing sheets."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from keepgate_service.downloads import attachment
from keepgate_service.fields import MAX_ID, Reason
from keepgate_service.paging import Page
from keepgate_service.releases import holds
from keepgate_service.sheets import reviews, schemas, staging
from keepgate_service.sheets.schemas import SheetView
from keepgate_service.store.accounts import READERS
from keepgate_service.store.sheets import find_sheet
from keepgate_service.store.written import written_text
from keepgate_service.views import changes
from keepgate_service.views import sheets as views
from keepgate_service.web import Anyone, Lab, NameInPath, Owner, Reader, ServiceDep, answer

router = APIRouter(prefix="/v1/sheets", tags=["sheets"])

YAML = "application/yaml"
RevisionNumber = Annotated[int | None, Query(ge=1, le=MAX_ID)]


class MarkdownResponse(PlainTextResponse):
    media_type = "text/markdown"


class _RollBack(Exception):
    """A dry run takes the very steps that staging does, so that the two cannot disagree."""


@router.post("", response_model=SheetView)
def stage_sheet(service: ServiceDep, caller: Lab, body: schemas.NewSheet) -> Response:
    """Stage a sheet, or amend the one of that name."""
    prepared = staging.prepare(service, body.text, body.filename, body.code)
    with suppress(_RollBack), service.write() as db:
        sheet = staging.stage(db, caller, prepared, body.reason)
        if body.dry_run:
            view = views.sheet_view(db, sheet)
            raise _RollBack
    return answer(view if body.dry_run else views.as_it_stands(service, sheet.name, caller))


@router.get("", response_model=Page[schemas.SheetSummary])
def list_sheets(service: ServiceDep, _: Reader, wanted: Annotated[views.SheetFilter, Query()]) -> Response:
    """Sheets a page at a time, filtered and sorted."""
    with service.read() as db:
        return answer(views.list_sheets(db, wanted))


@router.get("/{name}", response_model=SheetView)
def get_sheet(service: ServiceDep, caller: Anyone, name: NameInPath) -> Response:
    """A sheet's state, fitness report, reviews, release and verdict."""
    caller.require(*READERS, sheet=name)
    return answer(views.as_it_stands(service, name, caller))


@router.get("/{name}/file", response_class=Response, responses={200: {"content": {YAML: {}}}})
def get_file(service: ServiceDep, caller: Anyone, name: NameInPath) -> Response:
    """A sheet's file as its author wrote it, with no derived value, to change and stage again."""
    caller.require(*READERS, sheet=name)
    with service.read() as db:
        text = written_text(db, find_sheet(db, name))
    return Response(text, media_type=YAML, headers=attachment(f"{name}.yaml"))


@router.get("/{name}/diff")
def get_diff(
    service: ServiceDep,
    caller: Anyone,
    name: NameInPath,
    old: RevisionNumber = None,
    new: RevisionNumber = None,
) -> schemas.Diff:
    """What changed between two revisions of a sheet."""
    caller.require(*READERS, sheet=name)
    with service.read() as db:
        return views.diff(db, find_sheet(db, name), old, new)


@router.get("/{name}/diff/{other}")
def compare_sheets(
    service: ServiceDep, _: Reader, name: NameInPath, other: NameInPath
) -> changes.SheetComparison:
    """What differs between two sheets."""
    with service.read() as db:
        return changes.compare(db, name, other)


@router.get("/{name}/report", response_class=MarkdownResponse)
def get_report(service: ServiceDep, caller: Anyone, name: NameInPath) -> str:
    """A sheet's report, in Markdown."""
    caller.require(*READERS, sheet=name)
    with service.read() as db:
        return views.report(db, find_sheet(db, name), caller)


@router.post("/{name}/withdraw")
def withdraw_sheet(
    service: ServiceDep, caller: Lab, name: NameInPath, body: Reason | None = None
) -> SheetView:
    """Withdraw a sheet whose runs have not started."""
    with service.write() as db:
        staging.withdraw(db, caller, name, body.reason if body else None)
    return views.as_it_stands(service, name, caller)


@router.post("/{name}/tags")
def tag_sheet(service: ServiceDep, caller: Owner, name: NameInPath, body: schemas.NewTags) -> SheetView:
    """Tag a sheet and its descendants, so that holds on those tags cover them."""
    with service.write() as db:
        holds.tag_sheet(db, caller, name, body.tags)
    return views.as_it_stands(service, name, caller)


@router.post("/{name}/reviews", response_model=SheetView)
def review_sheet(service: ServiceDep, caller: Anyone, name: NameInPath, body: schemas.NewReview) -> Response:
    """Record a review of test fitness, by someone other than the author."""
    with service.write() as db:
        reviews.review(db, caller, name, body)
    return answer(views.as_it_stands(service, name, caller))
