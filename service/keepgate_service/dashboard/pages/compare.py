"""Runs side by side, from any sheets."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from keepgate.display import written
from keepgate_service.dashboard import curves
from keepgate_service.dashboard.cell_maps import latest_map
from keepgate_service.dashboard.visits import Visiting
from keepgate_service.fields import MAX_ID
from keepgate_service.models import Run
from keepgate_service.store.sheets import definition_named
from keepgate_service.views.metrics import metrics_in_order
from keepgate_service.views.runs import run_view
from keepgate_service.web import Reader

router = APIRouter()


@router.get("/compare")
def compare_page(
    _: Reader,
    visit: Visiting,
    run: Annotated[list[Annotated[int, Query(ge=0, le=MAX_ID)]] | None, Query()] = None,
) -> Response:
    """The chosen runs' settings, curves and metrics."""
    chosen = list(dict.fromkeys(run or ()))
    with visit.service.read() as db:
        runs = [run_view(db, number) for number in chosen[: curves.MOST_LINES]]
        setups, lines, order, panels = [], [], [], set()
        for each in runs:
            definition = definition_named(db, each.sheet)
            arm = definition.arm(each.arm)
            pins = {"trainer": arm.trainer, "code digest": arm.code_digest[:12], "device": definition.device}
            pins |= {"dataset": each.dataset, "seed": str(each.seed)}
            own = {
                f"{key} (config)" if key in pins else key: written(value, definition.kind == "built_in")
                for key, value in arm.config.items()
            }
            setups.append(own | pins)
            lines.append(curves.read_line(db, f"run {each.id} ({each.arm})", arm, Run.id == each.id))
            order += metrics_in_order(definition, [each.arm])
            panels.add(definition.dataset_digest)
        maps = [(each, found) for each in runs if (found := latest_map(db, each.id))]
    settings = {key: [setup.get(key) for setup in setups] for setup in setups for key in setup}
    return visit.page(
        "compare.html",
        runs=runs,
        left_out=len(chosen) - len(runs),
        same_panel=len(panels) == 1,
        differing={key: values for key, values in settings.items() if len(set(values)) > 1},
        shared={key: values[0] for key, values in settings.items() if len(set(values)) == 1},
        metrics=curves.in_order((metric for each in runs for metric in each.metrics), order),
        charts=curves.charts(lines, order),
        maps=maps,
    )
