"""Showing on standard error that slow work is going on."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from keepgate.cli.terminal import note
from keepgate.progress import Progress
from keepgate.wording import printable

QUIET_SECONDS = 1.0


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    """A bar on a terminal. In a log, each stage once, and then now and again how far it is."""
    with _bar() if sys.stderr.isatty() else _log() as update:
        yield update


@contextlib.contextmanager
def _log() -> Iterator[Progress]:
    last = ("", 0, 0.0)

    def update(stage: str, done: int, total: int) -> None:
        nonlocal last
        tenth, now = 10 * done // total if total else 0, time.monotonic()
        if stage != last[0]:
            note(f"{stage}...")
        elif tenth > last[1] and now - last[2] > 2:
            note(f"{stage}: {100 * done // total}%")
        elif done and not total and now - last[2] > 5:
            note(f"{stage}: {done:,}")
        else:
            return
        last = (stage, tenth, now)

    yield update


@contextlib.contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(text_format_no_percentage="{task.fields[count]}"),
        bars.TimeElapsedColumn(),
    )
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        tasks: dict[str, bars.TaskID] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                if tasks:
                    display.remove_task(tasks.popitem()[1])
                tasks[stage] = display.add_task(printable(stage), total=None, count="")
            display.update(
                tasks[stage], completed=done, total=total or None, count=f"{done:,}" if done else ""
            )

        yield update


@contextlib.contextmanager
def progress_if_slow(stage: str) -> Iterator[Callable[[int], None]]:
    """For work that is quick in a small lab. Gives a function to call with how much is done."""
    done, over = 0, threading.Event()

    def count(amount: int) -> None:
        nonlocal done
        done = amount

    def show() -> None:
        if not over.wait(QUIET_SECONDS):
            with progress() as update:
                update(stage, done, 0)
                while not over.wait(0.2):
                    update(stage, done, 0)

    # A thread, since the work may be one long wait for the service.
    watcher = threading.Thread(target=show, daemon=True)
    watcher.start()
    try:
        yield count
    finally:
        over.set()
        watcher.join()
