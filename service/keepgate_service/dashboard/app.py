"""The dashboard as an application of its own, so that a cookie is never good for the API."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from keepgate_service import problems
from keepgate_service.dashboard import visits
from keepgate_service.dashboard.pages import (
    board,
    code,
    compare,
    datasets,
    history,
    inbox,
    ledger,
    result,
    run,
    sheet,
    sign_in,
)
from keepgate_service.dashboard.verifier import Verifier
from keepgate_service.errors import Unauthorized
from keepgate_service.routes import code as code_routes
from keepgate_service.routes import ledger as ledger_routes
from keepgate_service.routes import runs as run_routes
from keepgate_service.routes import sheets as sheet_routes

DOWNLOADS: dict[str, Callable[..., Any]] = {
    "/sheets/{name}/file": sheet_routes.get_file,
    "/runs/{run}/model": run_routes.get_model,
    "/runs/{run}/log": run_routes.get_log,
    "/runs/{run}/outputs/{name}": run_routes.get_output,
    "/sheets/{name}/code/file": code_routes.get_code_file,
    "/ledger.jsonl": ledger_routes.export_ledger,
}


async def _show_error(request: Request, error: Exception) -> Response:
    visit = visits.Visit(request, request.app.state.service)
    was_sent = request.method == "POST" and not visits.from_elsewhere(request)
    if was_sent and isinstance(error, Unauthorized | visits.StaleForm):
        visit = await visits.read_visit(request, visit.service)
    if isinstance(error, visits.StaleForm):
        return visit.again(error, "/")
    if isinstance(error, Unauthorized):
        return sign_in.ask(visit)
    if isinstance(error, HTTPException) and error.status_code == 405 and request.method == "GET":
        # A refused form leaves its own address in the history of a browser that runs no scripts.
        page = re.match(r"/(sheets|runs)/[\w.-]+|/ledger|/", request.url.path)
        return RedirectResponse(page[0] if page else "/", 303)
    return visit.page("error.html", refusal=visit.refuse("", error).refusal)


class Pages(FastAPI):
    find_caller = staticmethod(visits.signed_in)


def create_pages(api: FastAPI) -> FastAPI:
    pages = Pages(openapi_url=None)
    pages.state, api.state.verifier = api.state, Verifier(api.state.service)
    for kind in (*problems.HANDLED, ValidationError):
        pages.add_exception_handler(kind, _show_error)
    for module in (inbox, sheet, code, result, run, history, compare, board, datasets, ledger, sign_in):
        pages.include_router(module.router)
    for path, endpoint in DOWNLOADS.items():
        pages.get(path)(endpoint)
    pages.get("/sheets/{name}/report", response_class=sheet_routes.MarkdownResponse)(sheet_routes.get_report)
    pages.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    return pages
