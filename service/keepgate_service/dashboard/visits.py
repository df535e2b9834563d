"""A request from a browser: who makes it, whether one of our pages sent it, and the page that answers."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import ValidationError

from keepgate.errors import KeepgateError
from keepgate_service.context import Service
from keepgate_service.dashboard import sessions
from keepgate_service.dashboard.formats import templates
from keepgate_service.errors import Forbidden
from keepgate_service.problems import Problem, explain
from keepgate_service.store.accounts import Caller
from keepgate_service.web import ServiceDep


def cookie_name(request: Request) -> str:
    """Cookies ignore ports, so two labs on one machine would otherwise sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"keepgate-{port}" if port.isdecimal() else "keepgate"


def session_secret(request: Request) -> str:
    return request.cookies.get(cookie_name(request), "")


def signed_in(request: Request, service: ServiceDep) -> Caller:
    """Stands in for the API's bearer token, so that the same role checks apply."""
    caller = request.state.caller = sessions.resume(service, session_secret(request))
    request.state.member = caller.name
    return caller


def _from_elsewhere(request: Request) -> bool:
    """Browsers say where a request comes from; they send the first header only to HTTPS and loopback."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and urlsplit(origin).netloc != request.headers.get("host")


def problem_of(error: Exception) -> Problem:
    """In the API's own words."""
    if isinstance(error, ValidationError):
        error = RequestValidationError(error.errors())
    return Problem.model_validate_json(bytes(explain(error).body))


@dataclass
class Visit:
    request: Request
    service: Service
    form: dict[str, str] = field(default_factory=dict)
    refusal: Problem | None = None
    """Why the form was refused. Its page is then shown again, with what was typed."""

    @property
    def filled(self) -> dict[str, str]:
        """A browser sends empty fields too, where a client would leave them out."""
        return {key: value for key, value in self.form.items() if value}

    @property
    def query(self) -> dict[str, Any]:
        return {key: value.strip() for key, value in self.request.query_params.items() if value.strip()}

    def page(self, template: str, **values: Any) -> Response:
        html = templates.get_template(template).render(
            request=self.request,
            caller=getattr(self.request.state, "caller", None),
            csrf=sessions.form_token(session_secret(self.request)),
            now=self.service.clock(),
            form=self.form,
            refusal=self.refusal,
            **values,
        )
        return HTMLResponse(html, self.refusal.status if self.refusal else 200)

    def act(self, action: Callable[[], object], then: str, page: Callable[[], Response]) -> Response:
        """Go to `then` once the action is done, or show `page` with the reason that it was refused."""
        try:
            action()
        except (KeepgateError, ValidationError) as error:
            self.refusal = problem_of(error)
            return page()
        return RedirectResponse(then, 303)


async def _stranger(request: Request, service: ServiceDep) -> Visit:
    if request.method != "POST":
        return Visit(request, service)
    if _from_elsewhere(request):
        raise Forbidden("another site sent this form, so nothing was done", "csrf")
    fields = await request.form(max_files=0, max_fields=16)
    return Visit(request, service, {key: str(value).replace("\r\n", "\n") for key, value in fields.items()})


Stranger = Annotated[Visit, Depends(_stranger)]


async def _member(visit: Stranger) -> Visit:
    expected = sessions.form_token(session_secret(visit.request)).encode()
    sent = visit.form.pop("csrf", "").encode(errors="replace")
    if visit.request.method == "POST" and not secrets.compare_digest(sent, expected):
        raise Forbidden("this form is not from your session, so nothing was done; reload the page", "csrf")
    return visit


Visiting = Annotated[Visit, Depends(_member)]
