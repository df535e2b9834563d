"""Finding sheets and runs, with the API's own filters."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from keepgate.sheet.parts import VERDICTS
from keepgate_service.context import Db
from keepgate_service.dashboard.visits import Visit, Visiting
from keepgate_service.downloads import attachment
from keepgate_service.models import Dataset, Member
from keepgate_service.paging import Page
from keepgate_service.runs.schemas import RunSummary
from keepgate_service.states import SheetState, Status
from keepgate_service.views import suggestions
from keepgate_service.views.run_lists import RunFilter, list_runs
from keepgate_service.views.run_table import Columns, runs_csv
from keepgate_service.views.sheets import Filter, SheetFilter, list_sheets
from keepgate_service.web import Reader

router = APIRouter()


PAGE = 50
METRIC_COLUMNS = 4
MOST_NAMED = 12
SHOWN = ("id", "sheet", "arm", "seed", "status", "verdict", "standing", "rehearsal", "lab", "dataset")
_BETWEEN_SETTINGS = re.compile(r"[\s,]+(?=[\w.-]+=)")


def _wanted[Wanted: Filter](visit: Visit, kind: type[Wanted]) -> Wanted:
    """People type `optimiser: adam, depth = 16` in the one box for settings."""
    given = visit.query
    if typed := given.pop("setting", "")[:1024]:
        given["setting"] = _BETWEEN_SETTINGS.split(re.sub(r" *= *|: +", "=", typed))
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
        return _page(visit, db, "sheets.html", {"state": SheetState}, found=found)


def _named_columns(db: Db, visit: Visit, on_page: Collection[str]) -> list[str]:
    """Commas part the names, unless the whole text is one name."""
    if not (typed := visit.query.get("column", "")[:1024].replace("\0", "")):
        return []
    if typed in on_page or suggestions.is_setting(db, typed) or suggestions.is_scored(db, typed):
        return [typed]
    return [name for part in typed.split(",") if (name := part.strip())][:MOST_NAMED]


def _columns(db: Db, visit: Visit, wanted: RunFilter, runs: Sequence[RunSummary]) -> Columns:
    """The settings and metrics that are asked for or sorted by, and the metrics that the runs' rules read."""
    reported = dict.fromkeys(name for run in runs for name in run.metrics)
    set_up = {name for run in runs for name in run.settings}
    on_page, settings, metrics = {*reported, *set_up}, [], []
    # A name may belong only to runs on other pages.
    for name in _named_columns(db, visit, on_page):
        if name in set_up or (name not in reported and suggestions.is_setting(db, name)):
            settings.append(name)
        elif name in reported or not runs or suggestions.is_metric(db, name):
            metrics.append(name)
        else:
            suggestions.refuse("column", "setting or metric", name, on_page)
    kind, name = wanted.sorted_by
    if name:
        (settings if kind == "setting" else metrics).append(name)
    read = dict.fromkeys(name for run in runs for name in run.metrics_read if name in reported) or reported
    metrics = [*list(read)[:METRIC_COLUMNS], *metrics]
    return Columns(SHOWN, list(dict.fromkeys(settings)), list(dict.fromkeys(metrics)))


def _runs(db: Db, visit: Visit) -> tuple[Page[RunSummary], Columns]:
    wanted = _wanted(visit, RunFilter)
    found = list_runs(db, wanted)
    return found, _columns(db, visit, wanted, found.items)


@router.get("/runs")
def runs_page(_: Reader, visit: Visiting) -> Response:
    """Runs, with their own settings and the metrics that their rules read."""
    with visit.service.read() as db:
        found, columns = visit.filtered(lambda: _runs(db, visit)) or (None, None)
        return _page(visit, db, "runs.html", {"status": Status}, found=found, columns=columns)


@router.get("/runs.csv")
def download_runs(_: Reader, visit: Visiting, everything: bool = False) -> Response:
    """Every matching run, with the columns that the same query puts on the screen, or with all."""
    with visit.service.read() as db:
        found, columns = _runs(db, visit)
    varied = (name for run in found.items for name in run.varied)
    shown = columns._replace(settings=list(dict.fromkeys([*columns.settings, *varied])))
    lines = runs_csv(visit.service, _wanted(visit, RunFilter), None if everything else shown)
    return StreamingResponse(lines, media_type="text/csv", headers=attachment("runs.csv"))
