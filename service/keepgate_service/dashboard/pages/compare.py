"""Runs side by side, from any sheets."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from keepgate.sheet.diff import written
from keepgate_service.dashboard import curves
from keepgate_service.dashboard.cell_maps import cell_map
from keepgate_service.dashboard.pages.run import line_of
from keepgate_service.dashboard.visits import Visiting
from keepgate_service.fields import MAX_ID
from keepgate_service.runs.views import find_run, run_view
from keepgate_service.sheets.lookup import definition_named
from keepgate_service.web import Reader

router = APIRouter()


@router.get("/compare")
def compare_page(
    _: Reader,
    visit: Visiting,
    run: Annotated[list[Annotated[int, Query(ge=0, le=MAX_ID)]] | None, Query()] = None,
) -> Response:
    chosen = list(dict.fromkeys(run or ()))
    with visit.service.read() as db:
        runs = [run_view(db, find_run(db, number)) for number in chosen[: curves.MOST_LINES]]
        definitions = [definition_named(db, each.sheet) for each in runs]
    setups = []
    for each, definition in zip(runs, definitions, strict=True):
        arm = definition.arm(each.arm)
        pins = {"trainer": arm.trainer, "code digest": arm.code_digest[:12], "device": definition.device}
        config = {key: written(value) for key, value in each.config.items()}
        setups.append(config | pins | {"dataset": each.dataset, "seed": str(each.seed)})
    settings = {key: [setup.get(key) for setup in setups] for setup in setups for key in setup}
    ends = [(each, point) for each in runs for point in each.checkpoints[-1:] if point.cell_counts]
    return visit.page(
        "compare.html",
        runs=runs,
        left_out=len(chosen) - len(runs),
        same_panel=len({definition.dataset_digest for definition in definitions}) == 1,
        differing={key: values for key, values in settings.items() if len(set(values)) > 1},
        shared={key: values[0] for key, values in settings.items() if len(set(values)) == 1},
        metrics=curves.in_order(metric for each in runs for metric in each.metrics),
        charts=curves.charts([line_of(each, f"run {each.id}") for each in runs]),
        maps=[(each, cell_map(point.step, point.cell_counts or ())) for each, point in ends],
    )
