"""A form that was refused comes back on the page that it was sent from, with its text and the reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from keepgate_service.errors import Refusal
from keepgate_service.problems import Problem, explain

FILTER = "filter"
"""What a list's filters have in place of an address to post to."""
SECRETS = ("passphrase", "token", "csrf")
# The field that a refusal of this code is about.
FIELD_OF = {
    "wrong_phrase": "phrase",
    "wrong_passphrase": "passphrase",
    "too_many": "passphrase",
    "hold_exists": "name",
}


def problem_of(error: Exception) -> Problem:
    """In the API's own words."""
    if isinstance(error, ValidationError):
        error = RequestValidationError([each | {"loc": ("form", *each["loc"])} for each in error.errors()])
    problem = Problem.model_validate_json(bytes(explain(error).body))
    if isinstance(error, Refusal) and error.code in FIELD_OF:
        problem.errors = [{"key": FIELD_OF[error.code], "message": error.reason}]
    return problem


@dataclass
class Form:
    """What a template needs of one form. With no `refusal` it is a blank one."""

    action: str
    sent: Mapping[str, str] = field(default_factory=dict)
    refusal: Problem | None = None
    is_shown: bool = False
    is_explained: bool = False
    """Whether the reason has been put beside a field."""

    @property
    def typed(self) -> dict[str, str]:
        """What may be written back into a page."""
        return {name: text for name, text in self.sent.items() if name not in SECRETS}

    @property
    def code(self) -> str | None:
        return self.refusal.type.rpartition(":")[2] if self.refusal else None

    def error(self, name: str) -> str | None:
        """What is wrong with this field."""
        if not self.refusal:
            return None
        found = [each["message"] for each in self.refusal.errors if each["key"].split(".")[0] == name]
        self.is_explained |= bool(found)
        return found[0] if found else None


class PageAgain(Response):
    """Answers a refused POST with what a GET of `page` gives, that form filled in."""

    def __init__(self, page: str, form: Form) -> None:
        super().__init__()
        self.page, self.form = page, form

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, _, query = self.page.partition("#")[0].partition("?")
        # `raw_path` stays as it is, since the page's links are relative to where the browser is.
        kept = {key: scope[key] for key in ("type", "scheme", "server", "raw_path", "headers")}
        asked = {"method": "GET", "path": unquote(path), "query_string": query.encode()}
        await scope["app"](kept | asked | {"state": scope["state"] | {"refused": self.form}}, receive, send)
