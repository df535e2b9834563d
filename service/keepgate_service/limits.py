"""How a request's body reaches its route: within its limit, and from its parts if it was sent so."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keepgate.entries.members import Role
from keepgate.protocol import MAX_REPORT_BYTES
from keepgate.upload import BODY_HEADER
from keepgate_service.context import Service
from keepgate_service.errors import Invalid, Refusal, TooLarge
from keepgate_service.late_answers import never_quiet
from keepgate_service.problems import explain
from keepgate_service.uploads import Upload
from keepgate_service.web import identify

MAX_BODY_BYTES = 2 * 2**20


def _allowance(service: Service, path: str) -> tuple[int, Role | None]:
    """The most bytes that this path takes, and the role that may send more than the usual."""
    if re.fullmatch(r"/v1/datasets|/v1/code/\w+", path):
        return service.settings.max_upload_bytes, "lab"
    if re.fullmatch(r"/v1/claims/\w+/files/\w+", path):
        return service.settings.max_upload_bytes, "worker"
    if re.fullmatch(r"/v1/claims/\w+/(report|confirm)", path):
        return MAX_REPORT_BYTES, "worker"
    return MAX_BODY_BYTES, None


def largest_body(service: Service) -> int:
    return max(service.settings.max_upload_bytes, MAX_REPORT_BYTES)


@dataclass
class BodyLimit:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self.app(scope, receive, send)
        request = Request(scope)
        limit, role = _allowance(request.app.state.service, scope["path"])
        too_large = TooLarge(f"this request may carry at most {limit:,} bytes")
        received = 0

        def counting(source: Receive) -> Receive:
            async def counted() -> Message:
                nonlocal received
                message = await source()
                received += len(message.get("body", b""))
                if received > limit:
                    raise too_large
                return message

            return counted

        try:
            digest, declared = _declared(request)
            # FastAPI reads a body before it looks at the token, and a stranger must not fill the disk.
            if digest or (role and (declared > MAX_BODY_BYTES or "transfer-encoding" in request.headers)):
                caller = await identify(request)
                caller.require(role or caller.role)
            if declared > limit:
                raise too_large
        except (Refusal, OperationalError) as error:
            return await explain(error)(scope, receive, send)
        if not digest:
            return await self.app(scope, counting(receive), send)
        async with never_quiet(send) as answer:
            parts = _Parts(Upload(request.app.state.service, caller.name, digest), declared, receive, answer)
            return await self.app(scope, counting(parts.receive), parts.send)


def _declared(request: Request) -> tuple[str | None, int]:
    """The digest of a body that went ahead in parts, if it did, and the body's size."""
    if BODY_HEADER not in request.headers:
        return None, int(request.headers.get("content-length", 0))
    if match := re.fullmatch(r"([0-9a-f]{64}) ([0-9]{1,18})", request.headers[BODY_HEADER]):
        return match[1], int(match[2])
    raise Invalid(f"{BODY_HEADER} must be the body's SHA-256 in hex, a space, and its size in bytes")


class _Parts:
    """Gives a route a body that went ahead in parts, as if it had come with the request."""

    def __init__(self, upload: Upload, size: int, receive: Receive, send: Send) -> None:
        self._upload = upload
        self._chunks: Iterator[bytes] | None = upload.chunks(size)
        self._receive, self._send = receive, send
        self._have_come = False

    async def receive(self) -> Message:
        if self._chunks is None:
            while (message := await self._receive())["type"] == "http.request":
                pass
            return message
        chunk = await run_in_threadpool(next, self._chunks, None)
        self._have_come = True
        if chunk is None:
            self._chunks = None
        return {"type": "http.request", "body": chunk or b"", "more_body": chunk is not None}

    async def send(self, message: Message) -> None:
        # After a fault of the service's own, the request may be repeated with no new upload.
        if self._have_come and "status" in message and message["status"] < HTTPStatus.INTERNAL_SERVER_ERROR:
            await run_in_threadpool(self._upload.discard)
        await self._send(message)
