"""Requests take turns, in the order in which they came.

Python runs one thread at a time. With dozens at work, the one that holds the write lock gets a small share of
that time, and every writer behind it waits for seconds. A short queue at the door is fairer, and faster.
"""

import asyncio
import re

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# A second request can use the time that the first spends waiting for the disk or the database.
AT_ONCE = 2
# After this a request goes on beside the others, so that a slow one holds nobody up.
TURN_SECONDS = 0.1
# These mostly wait: for work, or for the network.
UNQUEUED = re.compile(r"/healthz|/v1/pods/\w+/work|/v1/uploads/.*|/v1/claims/\w+/files/.*")


class Turns:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or UNQUEUED.fullmatch(scope["path"]):
            return await self._app(scope, receive, send)
        await self._turns.acquire()
        has_turn = True

        def give_way() -> None:
            nonlocal has_turn
            if has_turn:
                has_turn = False
                timer.cancel()
                self._turns.release()

        async def answering(message: Message) -> None:
            give_way()
            await send(message)

        timer = asyncio.get_running_loop().call_later(TURN_SECONDS, give_way)
        try:
            return await self._app(scope, receive, answering)
        finally:
            give_way()
