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
from keepgate_service.dashboard.addresses import own, with_relative_links
from keepgate_service.dashboard.formats import templates
from keepgate_service.dashboard.forms import FILTER, Form, PageAgain, problem_of
from keepgate_service.errors import Forbidden, Invalid
from keepgate_service.store.accounts import Caller
from keepgate_service.web import ServiceDep


def cookie_name(request: Request) -> str:
    """Cookies ignore ports, so two labs on one machine would otherwise sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"keepgate-{port}" if port.isdecimal() else "keepgate"


def session_secret(request: Request) -> str:
    return request.cookies.get(cookie_name(request), "")


def signed_in(request: Request, service: Service) -> Caller:
    """Stands in for the API's bearer token, so that the same role checks apply."""
    caller = request.state.caller = sessions.resume(service, session_secret(request))
    return caller


def from_elsewhere(request: Request) -> bool:
    """Browsers say where a request comes from; they send the first header only to HTTPS and loopback."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and urlsplit(origin).netloc != request.headers.get("host")


@dataclass
class Visit:
    request: Request
    service: Service
    form: dict[str, str] = field(default_factory=dict)
    refused: Form | None = None

    @property
    def filled(self) -> dict[str, str]:
        """A browser sends empty fields too, where a client would leave them out."""
        return {key: value for key, value in self.form.items() if value and key not in ("csrf", "page")}

    @property
    def query(self) -> dict[str, Any]:
        return {key: value.strip() for key, value in self.request.query_params.items() if value.strip()}

    def form_for(self, action: str) -> Form:
        """The refused form if it is this one, else a blank one."""
        if self.refused and self.refused.action == action:
            self.refused.is_shown = True
            return self.refused
        return Form(action, self.query if action == FILTER else {})

    @property
    def csrf(self) -> str:
        return sessions.form_token(session_secret(self.request))

    @property
    def address(self) -> str:
        url = self.request.url
        return url.path + (f"?{url.query}" if url.query else "")

    def refuse(self, action: str, error: Exception) -> Form:
        self.refused = Form(action, self.query if action == FILTER else self.form, problem_of(error))
        return self.refused

    def page(self, template: str, **values: Any) -> Response:
        html = templates.get_template(template).render(
            request=self.request,
            caller=getattr(self.request.state, "caller", None),
            visit=self,
            now=self.service.clock(),
            **values,
        )
        refusal = self.refused and self.refused.refusal
        return HTMLResponse(with_relative_links(html, self.request.scope), refusal.status if refusal else 200)

    def filtered[Found](self, find: Callable[[], Found]) -> Found | None:
        """What a list's filters find. If they are refused, None, and their form says why."""
        try:
            return find()
        except (Invalid, ValidationError, RequestValidationError) as error:
            self.refuse(FILTER, error)
            return None

    def act(self, action: Callable[[], object], then: str) -> Response:
        """Go to `then` once the action is done. If it is refused, show its form again with the reason."""
        try:
            action()
        except (KeepgateError, ValidationError) as error:
            return self.again(error, then)
        return RedirectResponse(then, 303)

    def again(self, error: Exception, otherwise: str) -> Response:
        """The page that sent the form, or if it did not say which, `otherwise`."""
        return PageAgain(own(self.form.get("page")) or otherwise, self.refuse(self.request.url.path, error))


async def read_visit(request: Request, service: ServiceDep) -> Visit:
    if request.method != "POST":
        return Visit(request, service, refused=getattr(request.state, "refused", None))
    if from_elsewhere(request):
        raise Forbidden("another site sent this form, so nothing was done", "csrf")
    fields = await request.form(max_files=0, max_fields=16)
    return Visit(request, service, {key: str(value).replace("\r\n", "\n") for key, value in fields.items()})


Stranger = Annotated[Visit, Depends(read_visit)]


class StaleForm(Forbidden):
    """The form was made for another session, most often this member's last one."""


async def _member(visit: Stranger) -> Visit:
    sent = visit.form.get("csrf", "").encode(errors="replace")
    if visit.request.method == "POST" and not secrets.compare_digest(sent, visit.csrf.encode()):
        raise StaleForm("you have signed in again since this form was opened; send it once more", "csrf")
    return visit


Visiting = Annotated[Visit, Depends(_member)]
