"""Wakes the requests that wait for work. Any thread may ring it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Bell:
    def __init__(self) -> None:
        self._listeners: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}
        self.is_closed = False

    @property
    def has_listeners(self) -> bool:
        return bool(self._listeners)

    @contextmanager
    def listening(self) -> Iterator[asyncio.Event]:
        rung = asyncio.Event()
        self._listeners[rung] = asyncio.get_running_loop()
        try:
            yield rung
        finally:
            del self._listeners[rung]

    def ring(self) -> None:
        for rung, loop in self._listeners.copy().items():
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(rung.set)

    def close(self) -> None:
        """End every wait, so that none holds up a shutdown."""
        self.is_closed = True
        self.ring()
