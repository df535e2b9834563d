"""A dataset's board."""

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from keepgate.display import BOARD_GROUPS, order_words
from keepgate_service.dashboard.plots import scale_over
from keepgate_service.dashboard.visits import Visiting
from keepgate_service.models import Dataset, StagedSheet
from keepgate_service.store.datasets import find_dataset
from keepgate_service.views.board import GROUPS, board
from keepgate_service.web import NameInPath, Reader

router = APIRouter()

MOST_ARMS = 20
MOST_DATASETS = 12


@router.get("/board")
def latest_board(_: Reader, visit: Visiting) -> Response:
    """Leads to the board of the dataset that was last used."""
    with visit.service.read() as db:
        name = db.scalar(select(StagedSheet.dataset).order_by(StagedSheet.id.desc()).limit(1))
        name = name or db.scalar(select(Dataset.name).order_by(Dataset.id.desc()).limit(1))
    if name:
        return RedirectResponse(f"/datasets/{name}/board", 303)
    return visit.page("board.html", name=None, board=None)


@router.get("/datasets/{name}/board")
def board_page(_: Reader, visit: Visiting, name: NameInPath) -> Response:
    """The best arms so far, and how the best has risen. The query's `metric` picks what to rank by."""
    with visit.service.read() as db:
        find_dataset(db, name)
        found = visit.filtered(
            lambda: board(db, name, visit.query.get("metric", "").replace("\0", ""), MOST_ARMS)
        )
        latest = db.scalars(select(Dataset.name).order_by(Dataset.id.desc()).limit(MOST_DATASETS)).all()
    values = {}
    if found:
        levels = list(found.baselines.values())
        values = {
            group: (
                scale_over(
                    [
                        *levels,
                        *(x for arm in getattr(found, group) for x in (arm.low, arm.estimate, arm.high)),
                    ]
                ),
                scale_over([*levels, *(record.estimate for record in found.best_so_far[group])], 0.15),
            )
            for group in GROUPS
        }
    return visit.page(
        "board.html",
        name=name,
        board=found,
        datasets=sorted({name, *latest}),
        scales=values,
        groups=BOARD_GROUPS,
        order_words=order_words,
    )
