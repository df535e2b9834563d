"""What routes share: what they ask for in their signatures, and how they answer."""

import hashlib
import time
from collections.abc import Callable
from itertools import islice
from typing import Annotated, Any, Literal

import anyio
from fastapi import Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from fastapi.security.base import SecurityBase
from fastapi.security.utils import get_authorization_scheme_param
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.types import Scope

from keepgate.canonical import sha256_hex
from keepgate.entries.members import Role
from keepgate_service.context import Service
from keepgate_service.errors import Invalid, Unauthorized
from keepgate_service.fields import MAX_ID, NAME_PATTERN, Phrase
from keepgate_service.paging import MAX_LIMIT, Paging
from keepgate_service.store.accounts import READERS, Caller, holders_of, require_known

MOST_CHECKED, CHECK_LASTS_SECONDS = 32, 0.1

bearer = HTTPBearer(auto_error=False)


# A dependency that does not block is a coroutine, which saves it a trip to the thread pool.
async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _paging(
    limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = 100,
    cursor: Phrase | None = None,
    order: Literal["newest", "oldest"] | None = None,
) -> Paging:
    return Paging(limit=limit, cursor=cursor, order=order)


async def quick_read[Found](service: Service, read: Callable[[], Found]) -> Found:
    """Where a few queries cannot block, a trip to the thread pool would cost more than they do."""
    return read() if service.reads_at_once else await run_in_threadpool(read)


def _token_hash(scope: Scope) -> str | None:
    scheme, token = get_authorization_scheme_param(Headers(scope=scope).get("authorization"))
    return sha256_hex(token.encode()) if token and scheme.lower() == "bearer" else None


async def _by_token(service: Service, scope: Scope) -> Caller:
    """One query checks this request's token, and those of the requests that wait their turn behind it.

    Each is checked after it has arrived, so a request that is sent after a revocation is always refused.
    """
    checked: tuple[Caller | None, float] = scope.pop("checked", (None, 0))
    caller, checked_at = checked
    if caller and time.monotonic() - checked_at < CHECK_LASTS_SECONDS:
        return caller
    if not (own := _token_hash(scope)):
        raise Unauthorized(
            "send a member's token as `Authorization: Bearer TOKEN`; clients read KEEPGATE_TOKEN"
        )
    behind = islice(scope.get("queue", ()), MOST_CHECKED)
    others = [(other, found) for other in behind if (found := _token_hash(other))]

    def look() -> dict[str, Caller]:
        with service.connect() as connection:
            return holders_of(connection, {own, *(found for _, found in others)})

    checked_at = time.monotonic()
    holders = await quick_read(service, look)
    for other, found in others:
        other["checked"] = holders.get(found), checked_at
    return require_known(holders.get(own))


async def identify(request: Request) -> Caller:
    """By the request's token, unless its app has another way: the dashboard goes by a cookie."""
    service = request.app.state.service
    if find_caller := getattr(request.app, "find_caller", None):
        caller: Caller = await quick_read(service, lambda: find_caller(request, service))
    else:
        caller = await _by_token(service, request.scope)
    request.state.member = caller.name
    return caller


class _WithRole(SecurityBase):
    """The caller, who must have one of these roles if any are given.

    FastAPI takes as long over a dependency as SQLite does over a token, so this has none of its own.
    """

    model, scheme_name = bearer.model, bearer.scheme_name

    def __init__(self, *roles: Role) -> None:
        self._roles = roles

    async def __call__(self, request: Request) -> Caller:
        caller = await identify(request)
        if self._roles:
            caller.require(*self._roles)
        return caller


ServiceDep = Annotated[Service, Depends(_service)]
Paged = Annotated[Paging, Depends(_paging)]
Anyone = Annotated[Caller, Depends(_WithRole())]
Reader = Annotated[Caller, Depends(_WithRole(*READERS))]
Owner = Annotated[Caller, Depends(_WithRole("owner"))]
Lab = Annotated[Caller, Depends(_WithRole("lab"))]
Worker = Annotated[Caller, Depends(_WithRole("worker"))]
Sender = Annotated[Caller, Depends(_WithRole("lab", "worker", "owner"))]
NameInPath = Annotated[str, Path(max_length=64, pattern=NAME_PATTERN)]
NumberInPath = Annotated[int, Path(ge=0, le=MAX_ID)]

BYTES: dict[int | str, dict[str, Any]] = {200: {"content": {"application/octet-stream": {}}}}


def answer(model: BaseModel) -> Response:
    """Skips FastAPI's second validation of a model and its trip to the thread pool, for the busy routes."""
    return Response(model.model_dump_json(), media_type="application/json")


async def receive_file(service: Service, request: Request, digest: str) -> None:
    """Store the request's body, if it has this SHA-256."""
    with service.blobs.incoming() as path:
        received = hashlib.sha256()
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in request.stream():
                received.update(chunk)
                await file.write(chunk)
        if received.hexdigest() != digest:
            raise Invalid(f"the file's SHA-256 is {received.hexdigest()}, not the one in its address")
        await run_in_threadpool(service.blobs.adopt, path, digest)
