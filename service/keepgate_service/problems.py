"""Every error as an RFC 9457 problem."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from keepgate.errors import KeepgateError
from keepgate.sheet.problems import SheetError
from keepgate_service.errors import Refusal
from keepgate_service.fields import NAME_PATTERN, NO_NUL
from keepgate_service.store.keys import GUESS_WINDOW

MEDIA_TYPE = "application/problem+json"
MOST_ERRORS = 20
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": str(GUESS_WINDOW.seconds)},
    503: {"Retry-After": "1"},
}
PATTERNS = {
    NAME_PATTERN: "start it with a letter or digit, and use only a to z, digits, `-`, `_` and `.`",
    NO_NUL: "remove the NUL character from it",
}
# In place of Pydantic's words, by its name for the error.
WORDS = {
    "missing": "this is needed",
    "string_too_short": "this must not be blank",
    "string_too_long": "this is too long; the most is {max_length:,} characters",
    "too_short": "give at least {min_length:,}",
    "too_long": "give at most {max_length:,}",
    "literal_error": "use {expected}",
    "enum": "use {expected}",
    "int_parsing": "give a whole number",
    "greater_than_equal": "the least is {ge}",
    "less_than_equal": "the most is {le}",
    "extra_forbidden": "nothing has this name here; check its spelling",
}
OUTAGES = (exc.OperationalError, exc.TimeoutError, OSError)
HANDLED = (KeepgateError, RequestValidationError, HTTPException, ClientDisconnect, *OUTAGES, Exception)

log = logging.getLogger(__name__)


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    errors: list[dict[str, Any]] = []


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    kind: {"description": "A problem", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    for kind in ("4XX", "5XX")
}


def problem(
    status: int,
    code: str,
    detail: str,
    errors: list[dict[str, Any]] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    body = Problem(
        type=f"urn:keepgate:{code}",
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail,
        errors=errors or [],
    )
    return Response(
        body.model_dump_json(exclude_defaults=True), status, headers or HEADERS.get(status), MEDIA_TYPE
    )


def _plainly(error: Mapping[str, Any]) -> str:
    context = error.get("ctx", {})
    if error["type"] in WORDS:
        return WORDS[error["type"]].format_map(context)
    return PATTERNS.get(context.get("pattern"), str(error["msg"]).removeprefix("Value error, "))


def explain(error: Exception) -> Response:
    match error:
        case Refusal():
            return problem(error.status, error.code, str(error))
        case SheetError():
            return problem(422, "sheet", str(error), [each.model_dump() for each in error.problems])
        case KeepgateError():
            return problem(422, "invalid", str(error))
        case RequestValidationError():
            # Pydantic's errors quote the input, which may be a passphrase.
            errors = [
                {"key": ".".join(map(str, each["loc"][1:] or each["loc"])), "message": _plainly(each)}
                for each in error.errors()[:MOST_ERRORS]
            ]
            return problem(422, "invalid", "; ".join("{key}: {message}".format(**e) for e in errors), errors)
        case HTTPException(__cause__=Refusal() as cause):
            # FastAPI wraps whatever is raised while it reads a body.
            return explain(cause)
        case HTTPException(status_code=404):
            return problem(404, "http", "there is no such route; /openapi.json lists those that there are")
        case HTTPException():
            return problem(error.status_code, "http", error.detail, headers=error.headers)
        case ClientDisconnect():
            return problem(400, "cut_short", "the request ended before its body did")
        case FileNotFoundError():
            # Waiting does not bring a file back.
            log.error("a stored file is missing: %s", error)
            return problem(
                500, "internal", "a file is missing from the service's store; its log has the name"
            )
        case _ if isinstance(error, OUTAGES):
            log.error("storage is unavailable: %s", getattr(error, "orig", error))
            return problem(503, "unavailable", "the service cannot use its database or its disk; try again")
    return problem(500, "internal", "the service has a fault; its log has the details")


def install(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> Response:
        return explain(error)

    for kind in HANDLED:
        app.add_exception_handler(kind, handle)
