"""Limits on the size of a request's body, applied before and while it is read."""

import re
from dataclasses import dataclass

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keepgate.protocol import MAX_REPORT_BYTES
from keepgate_service.context import Service
from keepgate_service.errors import Refusal, TooLarge
from keepgate_service.problems import explain
from keepgate_service.store.accounts import Role
from keepgate_service.web import bearer, identify

MAX_BODY_BYTES = 2 * 2**20


def _allowance(service: Service, path: str) -> tuple[int, Role | None]:
    """The most bytes that this path takes, and the role that may send more than the usual."""
    if path == "/v1/datasets":
        return service.settings.max_upload_bytes, "lab"
    if re.fullmatch(r"/v1/claims/\w+/files/\w+", path):
        return service.settings.max_upload_bytes, "worker"
    if re.fullmatch(r"/v1/claims/\w+/(report|confirm)", path):
        return MAX_REPORT_BYTES, "worker"
    return MAX_BODY_BYTES, None


@dataclass
class BodyLimit:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self.app(scope, receive, send)
        request = Request(scope)
        limit, role = _allowance(request.app.state.service, scope["path"])
        too_large = TooLarge(f"this request may carry at most {limit:,} bytes")
        declared = int(request.headers.get("content-length", 0))
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        try:
            # FastAPI reads a body before it looks at the token, and a stranger must not fill the disk.
            if role and (declared > MAX_BODY_BYTES or "transfer-encoding" in request.headers):
                caller = await run_in_threadpool(identify, request, await bearer(request))
                caller.require(role)
            if declared > limit:
                raise too_large
        except (Refusal, OperationalError) as error:
            return await explain(error)(scope, receive, send)
        return await self.app(scope, counted, send)
