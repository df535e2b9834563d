"""Signing in and out."""

from urllib.parse import urlencode

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from keepgate_service.dashboard import sessions
from keepgate_service.dashboard.addresses import own
from keepgate_service.dashboard.visits import Stranger, Visit, Visiting, cookie_name, session_secret
from keepgate_service.errors import Refusal, Unauthorized

router = APIRouter()


def _address(then: str) -> str:
    return "/sign-in" + (f"?{urlencode({'next': then})}" if then != "/" else "")


def ask(visit: Visit) -> Response:
    """Have a visitor with no session sign in. A form that they sent is carried along, to be shown again."""
    if "page" not in visit.form:
        return RedirectResponse(_address(visit.address if visit.request.method == "GET" else "/"), 303)
    action = _address(visit.address)
    visit.refuse(action, Unauthorized("your session has ended; sign in, and what you typed is shown again"))
    return visit.page("sign_in.html", action=action)


@router.get("/sign-in")
def sign_in_page(visit: Stranger) -> Response:
    """The form for a token, which also takes a one-time link's secret."""
    return visit.page("sign_in.html", action=visit.address)


@router.post("/sign-in")
def sign_in(visit: Stranger, next: str = "/") -> Response:
    """Begin a session, and go on to the page that was asked for."""
    request = visit.request
    try:
        with visit.service.write() as db:
            secret = sessions.begin(db, visit.form.get("token", "").strip())
            sessions.end(db, session_secret(request))
    except Refusal as error:
        visit.refuse(visit.address, error)
        return sign_in_page(visit)
    # A 307 sends a form that was carried along once more. It has no form token, so it is only shown.
    response = RedirectResponse(own(next) or "/", 307 if "page" in visit.form else 303)
    response.set_cookie(
        cookie_name(request),
        secret,
        max_age=int(sessions.SESSION_LIFE.total_seconds()),
        # With no path, a browser keeps it to the prefix under which it sees the dashboard.
        path=None,
        httponly=True,
        # Lax, so that a link in a notification opens signed in. No GET changes anything.
        samesite="lax",
        # The browser knows the scheme even when a proxy ends TLS and does not say so.
        secure=request.headers.get("origin", str(request.base_url)).startswith("https:"),
    )
    return response


@router.post("/sign-out")
def sign_out(visit: Visiting) -> Response:
    """End this session."""
    with visit.service.write() as db:
        sessions.end(db, session_secret(visit.request))
    response = RedirectResponse("/sign-in", 303)
    response.set_cookie(cookie_name(visit.request), max_age=0, path=None)
    return response
