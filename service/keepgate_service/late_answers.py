"""Keeps a proxy from cutting off a request whose large body takes minutes to put together and use.

If no answer has begun in time, the status is 202. The body is then spaces until the answer is ready, its real
status on a line, and its real body. A pause in a stream of JSON lines is filled with spaces too.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.types import Message, Send

QUIET_SECONDS = 15
UNBUFFERED = (b"x-accel-buffering", b"no")


def _more(body: bytes) -> Message:
    return {"type": "http.response.body", "body": body, "more_body": True}


@asynccontextmanager
async def never_quiet(send: Send) -> AsyncIterator[Send]:
    turn = asyncio.Lock()
    has_begun, may_fill = False, True

    async def answer(message: Message) -> None:
        nonlocal has_begun, may_fill
        async with turn:
            if message["type"] == "http.response.start":
                may_fill = "json" in Headers(raw=message["headers"]).get("content-type", "")
                may_fill &= "content-length" not in Headers(raw=message["headers"])
                start = {**message, "headers": [*message["headers"], UNBUFFERED]}
                message, has_begun = _more(b"%d\n" % message["status"]) if has_begun else start, True
            elif not message.get("more_body"):
                may_fill = False
            await send(message)

    async def fill() -> None:
        nonlocal has_begun
        while True:
            await asyncio.sleep(QUIET_SECONDS)
            async with turn:
                if not has_begun:
                    has_begun = True
                    await send(
                        {
                            "type": "http.response.start",
                            "status": HTTPStatus.ACCEPTED.value,
                            "headers": [UNBUFFERED],
                        }
                    )
                if may_fill:
                    await send(_more(b" "))

    filling = asyncio.create_task(fill())
    try:
        yield answer
    finally:
        filling.cancel()
