"""Signing in and out."""

import re

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from keepgate_service.dashboard import sessions
from keepgate_service.dashboard.visits import Stranger, Visiting, cookie_name, problem_of, session_secret
from keepgate_service.errors import Refusal

router = APIRouter()

# Browsers take `//host` and `/\host` for other sites.
_OWN_PATH = re.compile(r"/[a-z][!-~]*")


@router.get("/sign-in")
def sign_in_page(visit: Stranger) -> Response:
    return visit.page("sign_in.html")


@router.post("/sign-in")
def sign_in(visit: Stranger, next: str = "/") -> Response:
    request = visit.request
    try:
        with visit.service.write() as db:
            secret = sessions.begin(db, visit.form.get("token", "").strip())
            sessions.end(db, session_secret(request))
    except Refusal as error:
        visit.refusal = problem_of(error)
        return sign_in_page(visit)
    response = RedirectResponse(next if _OWN_PATH.fullmatch(next) else "/", 303)
    response.set_cookie(
        cookie_name(request),
        secret,
        max_age=int(sessions.SESSION_LIFE.total_seconds()),
        httponly=True,
        # Lax, so that a link in a notification opens signed in. No GET changes anything.
        samesite="lax",
        # The browser knows the scheme even when a proxy ends TLS and does not say so.
        secure=request.headers.get("origin", str(request.base_url)).startswith("https:"),
    )
    return response


@router.post("/sign-out")
def sign_out(visit: Visiting) -> Response:
    with visit.service.write() as db:
        sessions.end(db, session_secret(visit.request))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(cookie_name(visit.request))
    return response
