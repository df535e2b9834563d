from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from keepgate_service.operations.metrics import LabMetrics
from keepgate_service.store.ledger import SERVICE, head
from keepgate_service.uploads import Upload
from keepgate_service.web import Reader, ServiceDep

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
def readiness(service: ServiceDep) -> dict[str, str]:
    """The database answers and the store takes a file. Work goes on without the broker."""
    with service.read() as db:
        head(db)
    Upload(service, SERVICE, "ready").add(0, b"ready")
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: ServiceDep, _: Reader) -> Response:
    """For Prometheus."""
    with service.read() as db:
        return Response(
            generate_latest(LabMetrics(db)) + generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )
