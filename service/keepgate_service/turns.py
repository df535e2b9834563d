"""Requests take turns, in the order in which they came, but for a few that are urgent.

Python runs one thread at a time. With dozens at work, the one that holds the write lock gets a small share of
that time, and every writer behind it waits for seconds. A short queue at the door is fairer, and faster:
even two threads take half as long again as one, as they pass the interpreter back and forth at every query.
"""

import asyncio
import re
from contextlib import nullcontext

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# After this a request goes on beside the others, so that one that is slow, or that waits for a disk or a
# client, holds nobody up. The more that have done so, the longer a turn, or slow ones would all run at once.
TURN_SECONDS, LONGEST_TURN_SECONDS = 0.01, 0.1
# These mostly wait: for work, or for the network.
UNQUEUED = re.compile(r"/healthz|/v1/pods/\w+/work|/v1/uploads/.*|/v1/claims/\w+/files/.*")
# A person's pages, and what keeps a pod at work. Each waits for only one of the crowd, so neither starves.
URGENT = re.compile(r"(?!/v1/).*|/v1/claims|/v1/pods/\w+/heartbeat")


class Turns:
    """It gives each request, as `scope["queue"]`, the scopes of those that wait."""

    def __init__(self, app: ASGIApp, at_once: int) -> None:
        self._app = app
        self._turns = asyncio.Semaphore(at_once)
        self._front = asyncio.Lock()
        """Held by the one request of the crowd that waits for a turn. The rest wait for this."""
        self._waiting: dict[int, Scope] = {}
        self._overdue: set[int] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or UNQUEUED.fullmatch(scope["path"]):
            return await self._app(scope, receive, send)
        self._waiting[id(scope)], scope["queue"] = scope, self._waiting.values()
        try:
            async with nullcontext() if URGENT.fullmatch(scope["path"]) else self._front:
                await self._turns.acquire()
        finally:
            del self._waiting[id(scope)]
        has_turn = True

        def give_way() -> None:
            nonlocal has_turn
            self._overdue.discard(id(scope))
            if has_turn:
                has_turn = False
                timer.cancel()
                self._turns.release()

        def run_over() -> None:
            give_way()
            self._overdue.add(id(scope))

        async def answering(message: Message) -> None:
            give_way()
            await send(message)

        seconds = min(TURN_SECONDS * (1 + len(self._overdue)), LONGEST_TURN_SECONDS)
        timer = asyncio.get_running_loop().call_later(seconds, run_over)
        try:
            return await self._app(scope, receive, answering)
        finally:
            give_way()
