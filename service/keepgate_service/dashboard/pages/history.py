"""Finding sheets and runs, with the API's own filters."""

import re
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import select

from keepgate.sheet.model import VERDICTS
from keepgate_service.context import Db
from keepgate_service.dashboard.curves import in_order
from keepgate_service.dashboard.visits import Visit, Visiting
from keepgate_service.models import Dataset, Member, State, Status
from keepgate_service.routes.runs import export_runs
from keepgate_service.store.arm_settings import values_of
from keepgate_service.views.runs import RunFilter, list_runs
from keepgate_service.views.sheets import Filter, SheetFilter, list_sheets
from keepgate_service.web import Reader

router = APIRouter()


PAGE = 50
METRIC_COLUMNS = 4
_BETWEEN_SETTINGS = re.compile(r"[\s,]+(?=[\w.-]+=)")


def _wanted[Wanted: Filter](visit: Visit, kind: type[Wanted]) -> Wanted:
    """People type `read: route, kept_cells = 16` in the one box for settings."""
    given = visit.query
    if typed := given.pop("setting", "")[:1024]:
        given["setting"] = _BETWEEN_SETTINGS.split(re.sub(r" *= *|: +", "=", typed))
    if given.get("sort") in ("setting", "-setting"):
        given["sort"] = f"{given['sort']}.{given['column']}" if "column" in given else None
    return kind.model_validate(
        {key: given[key] for key in given.keys() & kind.model_fields} | {"limit": PAGE}
    )


def _page(visit: Visit, db: Db, template: str, own: dict[str, Any], **values: Any) -> Response:
    choices = {
        "lab": db.scalars(select(Member.name).where(Member.role == "lab").order_by(Member.name)).all(),
        "verdict": VERDICTS,
        "dataset": db.scalars(select(Dataset.name).order_by(Dataset.name)).all(),
    }
    is_filtered = bool(visit.query.keys() - {"sort", "order", "run", "column"})
    return visit.page(template, choices=choices | own, is_filtered=is_filtered, **values)


@router.get("/sheets")
def sheets_page(_: Reader, visit: Visiting) -> Response:
    """Sheets, newest first unless they are sorted."""
    with visit.service.read() as db:
        found = visit.filtered(lambda: list_sheets(db, _wanted(visit, SheetFilter)))
        return _page(visit, db, "sheets.html", {"state": State}, found=found)


@router.get("/runs")
def runs_page(_: Reader, visit: Visiting) -> Response:
    """Runs, with the settings that are asked for and the metrics that their rules read."""
    with visit.service.read() as db:
        found = visit.filtered(lambda: list_runs(db, _wanted(visit, RunFilter)))
        runs = found.items if found else []
        metrics = in_order(name for run in runs for name in run.metrics)[:METRIC_COLUMNS]
        key = visit.query.get("column", "").replace("\0", "")
        values = values_of(db, key, {run.sheet for run in runs}) if key else {}
        return _page(
            visit, db, "runs.html", {"status": Status}, found=found, columns=metrics, key=key, settings=values
        )


@router.get("/runs.csv")
def runs_csv(caller: Reader, visit: Visiting) -> Response:
    return export_runs(visit.service, caller, _wanted(visit, RunFilter))
