"""The dashboard as an application of its own, so that a cookie is never good for the API."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPAuthorizationCredentials
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.datastructures import MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from keepgate_service import problems, web
from keepgate_service.dashboard import sessions, visits
from keepgate_service.dashboard.pages import compare, history, inbox, ledger, result, run, sheet, sign_in
from keepgate_service.dashboard.verifier import Verifier
from keepgate_service.errors import Unauthorized
from keepgate_service.routes import ledger as ledger_routes
from keepgate_service.routes import runs as run_routes
from keepgate_service.routes import sheets as sheet_routes

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
DOWNLOADS: dict[str, Callable[..., Any]] = {
    "/runs/{run}/model": run_routes.get_model,
    "/runs/{run}/log": run_routes.get_log,
    "/runs/{run}/outputs/{name}": run_routes.get_output,
    "/ledger.jsonl": ledger_routes.export_ledger,
}


async def _show_error(request: Request, error: Exception) -> Response:
    if isinstance(error, Unauthorized):
        here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        back = f"?{urlencode({'next': here})}" if request.method == "GET" and here != "/" else ""
        return RedirectResponse(f"/sign-in{back}", 303)
    visit = visits.Visit(request, request.app.state.service, refusal=visits.problem_of(error))
    return visit.page("error.html")


def create_pages(api: FastAPI) -> FastAPI:
    pages = FastAPI(openapi_url=None)
    pages.state, api.state.verifier = api.state, Verifier(api.state.service)
    pages.dependency_overrides[web.identify] = visits.signed_in
    for kind in (*problems.HANDLED, ValidationError):
        pages.add_exception_handler(kind, _show_error)
    for module in (inbox, sheet, result, run, history, compare, ledger, sign_in):
        pages.include_router(module.router)
    for path, endpoint in DOWNLOADS.items():
        pages.get(path)(endpoint)
    pages.get("/sheets/{name}/report", response_class=sheet_routes.MarkdownResponse)(sheet_routes.get_report)
    pages.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    return pages


def make_sign_in_link(
    service: web.ServiceDep,
    _: web.Anyone,
    token: Annotated[HTTPAuthorizationCredentials, Depends(web.bearer)],
) -> sessions.Link:
    """A link that signs a browser in to the dashboard as the caller, once, within ten minutes."""
    with service.write() as db:
        return sessions.make_link(db, token.credentials)


def install(api: FastAPI) -> None:
    """Have the pages answer whatever is outside /v1 and matches no route of the API."""
    pages, not_found = create_pages(api), api.router.default

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith("/v1/"):
            return await not_found(scope, receive, send)
        caching = "max-age=3600" if scope["path"].startswith("/static/") else "no-store"

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS | {"Cache-Control": caching})
            await send(message)

        return await pages(scope, receive, send_guarded)

    api.router.default = serve
    api.post("/v1/sign-in-links", status_code=201, tags=["members"], responses=problems.DOCUMENTED)(
        make_sign_in_link
    )
