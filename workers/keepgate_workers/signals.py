"""Waiting in the main thread, which alone runs Python's signal handlers."""

import contextlib
import queue

# Linux may hand a signal to another thread, such as one that is starting a thread or a program at that
# moment. The main thread then sleeps on, and the handler waits until it wakes for some other reason.
WAKE_SECONDS = 0.25


def next_of[Item](items: queue.SimpleQueue[Item]) -> Item:
    """`items.get()`, for a queue that a signal handler may be the one to fill."""
    while True:
        with contextlib.suppress(queue.Empty):
            return items.get(timeout=WAKE_SECONDS)
