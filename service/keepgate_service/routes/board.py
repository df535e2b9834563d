"""The route for a dataset's board."""

from typing import Annotated

from fastapi import APIRouter, Query

from keepgate_service.fields import Phrase
from keepgate_service.views import board as views
from keepgate_service.web import NameInPath, Reader, ServiceDep

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


@router.get("/{name}/board")
def get_board(
    service: ServiceDep,
    _: Reader,
    name: NameInPath,
    metric: Annotated[Phrase | None, Query(description="By default, the dataset's main metric.")] = None,
    limit: Annotated[int, Query(ge=1, le=200, description="The most arms in each list.")] = 20,
) -> views.Board:
    """The best arms on a dataset so far, with intervals, baselines, standing and tries."""
    with service.read() as db:
        return views.board(db, name, metric, limit)
