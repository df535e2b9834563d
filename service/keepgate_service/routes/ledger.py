"""Routes for reading, exporting and correcting the ledger."""

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from keepgate.entries.lab import Head
from keepgate.ledger import Kind
from keepgate_service import corrections
from keepgate_service.fields import Name
from keepgate_service.paging import Page
from keepgate_service.runs.verdicts import settle_all
from keepgate_service.store import ledger
from keepgate_service.views import ledger as views
from keepgate_service.web import Anyone, Paged, Reader, ServiceDep, answer

router = APIRouter(prefix="/v1/ledger", tags=["ledger"])


@router.get("", response_model=Page[views.Entry])
def list_entries(
    service: ServiceDep, _: Reader, paging: Paged, sheet: Name | None = None, kind: Kind | None = None
) -> Response:
    """Ledger entries a page at a time: all, or those of one sheet or kind."""
    with service.read() as db:
        return answer(views.list_entries(db, paging, sheet, kind))


@router.get("/head")
def get_head(service: ServiceDep, _: Reader) -> Head:
    """The latest entry's number and hash. Save it to detect a later rewrite."""
    with service.read() as db:
        return ledger.head(db)


@router.get(
    "/export", response_class=StreamingResponse, responses={200: {"content": {"application/jsonl": {}}}}
)
def export_ledger(service: ServiceDep, _: Reader) -> StreamingResponse:
    """The whole ledger as JSON Lines, for `keepgate verify`."""
    head = settle_all(service)
    headers = {"Keepgate-Head": head.hash}
    return StreamingResponse(
        ledger.export(service, head.seq), headers=headers, media_type="application/jsonl"
    )


@router.post("/corrections", status_code=201)
def add_correction(service: ServiceDep, caller: Anyone, body: corrections.NewCorrection) -> views.Entry:
    """Add a remark to an earlier entry, which itself never changes."""
    with service.write() as db:
        return corrections.correct(db, caller, body)
