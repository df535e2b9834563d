"""A stored file as an HTTP response, whole or from the byte at which a download broke off."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from keepgate_service.blobs import Blob

OCTETS = "application/octet-stream"


def attachment(filename: str) -> dict[str, str]:
    """Headers with which no browser shows a lab's file as a page of ours."""
    name = quote(filename)
    named = f'filename="{name}"' if name == filename else f"filename*=utf-8''{name}"
    return {"Content-Disposition": f"attachment; {named}", "X-Content-Type-Options": "nosniff"}


class Download(Response):
    """It touches the store only when it is sent, which is after the route's transaction has ended."""

    media_type = OCTETS

    def __init__(self, blob: Blob, filename: str, status_code: int = 200) -> None:
        super().__init__(status_code=status_code)
        self._blob, self._filename = blob, filename

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        store, digest = self._blob
        size, etag = await run_in_threadpool(store.size, digest), f'"{digest}"'
        headers = attachment(self._filename) | {"Accept-Ranges": "bytes", "ETag": etag}
        asked = Headers(scope=scope)
        span = _span(asked.get("range", ""), size) if asked.get("if-range", etag) == etag else None
        if span is not None and not span:
            await Response(None, 416, {"Content-Range": f"bytes */{size}"})(scope, receive, send)
            return
        if span:
            headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{size}"
        sent = span or range(size)
        headers["Content-Length"] = str(len(sent))
        chunks = _first(store.chunks(digest, sent.start), len(sent))
        await StreamingResponse(chunks, 206 if span else 200, headers, OCTETS)(scope, receive, send)


def _span(header: str, size: int) -> range | None:
    """The bytes that a Range header asks for. RFC 9110 lets a server ignore one that asks for several."""
    if match := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", header):
        return range(size)[int(match[1]) : int(match[2]) + 1 if match[2] else None]
    if match := re.fullmatch(r"bytes=-(\d{1,18})", header):
        return range(max(0, size - int(match[1])), size)
    return None


def _first(chunks: Iterator[bytes], count: int) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk[:count]
        if (count := count - len(chunk)) <= 0:
            return
