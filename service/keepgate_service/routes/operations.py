"""Routes for health checks and Prometheus."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from sqlalchemy import delete, false

from keepgate.ledger import SERVICE
from keepgate_service.models import Pod
from keepgate_service.operations.metrics import LabMetrics
from keepgate_service.uploads import Upload
from keepgate_service.web import Reader, ServiceDep

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
def readiness(service: ServiceDep) -> dict[str, str]:
    """The database takes a write and the store takes a file. Work goes on without the broker."""
    with service.write() as db:
        # It changes nothing, but a database that is read-only refuses it.
        db.execute(delete(Pod).where(false()))
    Upload(service, SERVICE, "ready").add(0, b"ready")
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: ServiceDep, _: Reader) -> Response:
    """For Prometheus."""
    with service.read() as db:
        return Response(
            generate_latest(LabMetrics(db)) + generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4
        )
