"""Counts, times and logs each request by its route. Paths, queries, headers and bodies are never kept."""

import logging
import time
from dataclasses import dataclass
from http import HTTPMethod, HTTPStatus

from prometheus_client import Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REQUESTS = Counter("keepgate_requests", "Requests that this process answered.", ["method", "route", "status"])
SECONDS = Histogram(
    "keepgate_request_seconds",
    "How long this process took to answer.",
    ["method", "route"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30),
)
# What every pod sends every few seconds.
ROUTINE = ("/v1/claims", "/v1/pods/{pod}/heartbeat")

log = logging.getLogger(__name__)


def _level(method: str, route: str, status: int) -> int:
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return logging.ERROR
    if status >= HTTPStatus.BAD_REQUEST:
        return logging.INFO
    return logging.DEBUG if method == "GET" or route in ROUTINE else logging.INFO


@dataclass
class Traffic:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, watched)
        finally:
            seconds = time.perf_counter() - began
            # A stranger must not be able to invent labels, each of which takes memory for good.
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path", "other")
            REQUESTS.labels(method, route, status).inc()
            SECONDS.labels(method, route).observe(seconds)
            member = scope.get("state", {}).get("member")
            facts = {"method": method, "route": route, "status": status, "member": member}
            log.log(_level(method, route, status), "request", extra=facts | {"seconds": round(seconds, 4)})
