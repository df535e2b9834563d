"""One run's record."""

import os

from fastapi import APIRouter, Response
from pydantic import BaseModel, ValidationError

from keepgate_service.context import Db
from keepgate_service.dashboard import curves
from keepgate_service.dashboard.cell_maps import cell_map
from keepgate_service.dashboard.visits import Visiting
from keepgate_service.fields import Passphrase, Reason
from keepgate_service.models import Run
from keepgate_service.routes import runs as api
from keepgate_service.runs import files
from keepgate_service.runs.schemas import RunView
from keepgate_service.store.sheets import definition_named
from keepgate_service.views.metrics import metrics_in_order
from keepgate_service.views.runs import find_run, run_view
from keepgate_service.web import NumberInPath, Owner, Reader

router = APIRouter(prefix="/runs/{run}")

SAMPLES = "samples.json"
MOST_BYTES = 32 * 1024
MOST_LINES = 100
CHECKPOINTS_A_PAGE = 48


class Sample(BaseModel):
    prompt: str
    text: str


class Samples(BaseModel):
    samples: list[Sample]


def _samples(db: Db, run: Run, view: RunView) -> list[Sample]:
    """The worker generated them, since the service runs no model. A command may write anything there."""
    if not view.record or SAMPLES not in view.record["outputs"]:
        return []
    with files.run_output(db, run, SAMPLES).open("rb") as file:
        try:
            return Samples.model_validate_json(file.read(MOST_BYTES)).samples
        except ValidationError:
            return []


def _log_tail(db: Db, run: Run, view: RunView) -> str | None:
    if not any(attempt["log"] for attempt in view.attempts):
        return None
    with files.run_log(db, run, None).open("rb") as file:
        skipped = file.seek(max(0, file.seek(0, os.SEEK_END) - MOST_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    return "\n".join(["…"] * bool(skipped or len(lines) > MOST_LINES) + lines[-MOST_LINES:])


@router.get("")
def run_page(_: Reader, visit: Visiting, run: NumberInPath, step: int = 0) -> Response:
    """A run's record, with its checkpoints from `step` on."""
    with visit.service.read() as db:
        row = find_run(db, run)
        view, definition = run_view(db, run), definition_named(db, row.sheet)
        later = [point for point in view.checkpoints if point.step >= step]
        line = curves.read_line(db, row.arm, definition.arm(row.arm), Run.id == run)
        order = metrics_in_order(definition, [row.arm])
        points = later[:CHECKPOINTS_A_PAGE]
        return visit.page(
            "run.html",
            run=view,
            definition=definition,
            is_stopping=row.stopped_by_owner,
            points=points,
            next_step=later[len(points)].step if len(later) > len(points) else None,
            metrics=curves.in_order((metric for point in points for metric in point.metrics), order),
            maps=[cell_map(point.step, point.cell_counts) for point in points if point.cell_counts],
            charts=curves.charts([line], order, curves.baseline_marks(db, definition)),
            samples=_samples(db, row, view),
            log=_log_tail(db, row, view),
        )


@router.post("/stop")
def stop(caller: Owner, visit: Visiting, run: NumberInPath) -> Response:
    """Stop this run."""
    return visit.act(
        lambda: api.stop_run(visit.service, caller, run, Reason.model_validate(visit.filled)),
        f"/runs/{run}",
    )


@router.post("/retry")
def retry(caller: Owner, visit: Visiting, run: NumberInPath) -> Response:
    """Queue this failed run again."""
    return visit.act(
        lambda: api.retry_run(visit.service, caller, run, Passphrase.model_validate(visit.filled)),
        f"/runs/{run}",
    )
