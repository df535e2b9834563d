from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from keepgate.ledger import Kind
from keepgate_service.fields import Name
from keepgate_service.ledger import entries, store
from keepgate_service.paging import Page
from keepgate_service.web import Anyone, Paged, Reader, Running

router = APIRouter(prefix="/v1/ledger", tags=["ledger"])


@router.get("")
def list_entries(
    service: Running, _: Reader, paging: Paged, sheet: Name | None = None, kind: Kind | None = None
) -> Page[entries.Entry]:
    with service.read() as db:
        return entries.list_entries(db, paging, sheet, kind)


@router.get("/head")
def get_head(service: Running, _: Reader) -> store.Head:
    with service.read() as db:
        return store.head(db)


@router.get(
    "/export", response_class=StreamingResponse, responses={200: {"content": {"application/jsonl": {}}}}
)
def export_ledger(service: Running, _: Reader) -> StreamingResponse:
    with service.read() as db:
        head = store.head(db)
    headers = {"Keepgate-Head": head.hash}
    return StreamingResponse(store.export(service, head.seq), headers=headers, media_type="application/jsonl")


@router.post("/corrections", status_code=201)
def add_correction(service: Running, caller: Anyone, body: entries.Correction) -> entries.Entry:
    with service.write() as db:
        return entries.correct(db, caller, body)
