"""The operator's limits on a lab's program. The worker watches it, and kills it when it passes one.

A limit on address space would be simpler, but CUDA reserves far more than it uses.
"""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

MOST_PROCESSES = 1024
LEAST_FILE_BYTES = 4096
BLOCK_BYTES = 512


@dataclass(frozen=True)
class Limits:
    seconds: float = math.inf
    memory: float = math.inf
    output: float = math.inf
    """In bytes, as `memory` is."""

    def watch(self, written: Callable[[], Iterable[Path]]) -> Callable[[int | None], str | None]:
        """`Launch.broken_limit` for a program that starts now. `written` lists its files and folders."""
        deadline, given = time.monotonic() + self.seconds, _bytes_in(written())

        def broken_limit(pid: int | None) -> str | None:
            if time.monotonic() > deadline:
                return f"ran for longer than the worker's time limit of {self.seconds:g} s"
            processes = psutil.Process(pid).children(recursive=True) if pid else []
            if len(processes) > MOST_PROCESSES:
                return f"started more than {MOST_PROCESSES:,} processes"
            # The second figure counts shared pages once, but is slow to get.
            if all(_memory(processes, exact=exact) > self.memory for exact in (False, True)):
                return f"used more than the worker's memory limit of {self.memory / 2**20:,.0f} MiB"
            if _bytes_in(written()) + _unnamed_bytes(processes) - given > self.output:
                return f"wrote more than the worker's output limit of {self.output / 2**20:,.0f} MiB"
            return None

        return broken_limit


def _memory(processes: list[psutil.Process], *, exact: bool) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            size = process.memory_info().rss
            with contextlib.suppress(psutil.AccessDenied):
                size = getattr(process.memory_full_info(), "pss", size) if exact else size
            total += size
    return total


def _bytes_in(places: Iterable[Path]) -> int:
    total = 0
    for place in places:
        # A link may lead to files that are not the program's.
        steps = () if place.is_symlink() else place.walk()
        inside = (f"{parent}/{name}" for parent, inner, files in steps for name in (*inner, *files))
        for path in (str(place), *inside):
            with contextlib.suppress(OSError):
                total += max(os.lstat(path).st_size, LEAST_FILE_BYTES)
    return total


def _unnamed_bytes(processes: list[psutil.Process]) -> int:
    """Of open files that no folder lists, such as those of `tempfile.TemporaryFile`."""
    sizes = {}
    for process in processes:
        with contextlib.suppress(OSError):
            for opened in Path(f"/proc/{process.pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    if not (status := opened.stat()).st_nlink:
                        sizes[status.st_dev, status.st_ino] = status.st_blocks * BLOCK_BYTES
    return sum(sizes.values())
