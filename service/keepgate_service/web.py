"""What routes share: what they ask for in their signatures, and how they answer."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import anyio
from fastapi import Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from keepgate.entries.members import Role
from keepgate_service.context import Service
from keepgate_service.errors import Invalid
from keepgate_service.fields import MAX_ID, NAME_PATTERN, Phrase
from keepgate_service.paging import MAX_LIMIT, Paging
from keepgate_service.store.accounts import READERS, Caller, authenticate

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


async def identify(
    request: Request, token: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]
) -> Caller:
    service = request.app.state.service
    caller = await quick_read(service, lambda: authenticate(service, token.credentials if token else None))
    request.state.member = caller.name
    return caller


Anyone = Annotated[Caller, Depends(identify)]


def _with_role(*roles: Role) -> Callable[[Caller], Awaitable[Caller]]:
    async def check(caller: Anyone) -> Caller:
        caller.require(*roles)
        return caller

    return check


ServiceDep = Annotated[Service, Depends(_service)]
Paged = Annotated[Paging, Depends(_paging)]
Reader = Annotated[Caller, Depends(_with_role(*READERS))]
Owner = Annotated[Caller, Depends(_with_role("owner"))]
Lab = Annotated[Caller, Depends(_with_role("lab"))]
Worker = Annotated[Caller, Depends(_with_role("worker"))]
Sender = Annotated[Caller, Depends(_with_role("lab", "worker", "owner"))]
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
