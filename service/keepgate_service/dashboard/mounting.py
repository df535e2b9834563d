"""Puts the dashboard beside the API, behind the headers that guard every page."""

from functools import cache
from typing import Annotated

from fastapi import Depends, FastAPI
from fastapi.security import HTTPAuthorizationCredentials
from starlette.datastructures import MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from keepgate_service import problems, web
from keepgate_service.dashboard import sessions
from keepgate_service.dashboard.addresses import way_to_root

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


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
    not_found = api.router.default

    @cache
    def pages() -> FastAPI:
        # They are loaded for the first visitor, so that the API is up sooner.
        from keepgate_service.dashboard.app import create_pages

        return create_pages(api)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith("/v1/"):
            return await not_found(scope, receive, send)
        caching = "max-age=3600" if scope["path"].startswith("/static/") else "no-store"

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS | {"Cache-Control": caching})
                if headers.get("location", "").startswith("/"):
                    headers["location"] = way_to_root(scope) + headers["location"]
            await send(message)

        return await pages()(scope, receive, send_guarded)

    api.router.default = serve
    api.post("/v1/sign-in-links", status_code=201, tags=["members"], responses=problems.DOCUMENTED)(
        make_sign_in_link
    )
