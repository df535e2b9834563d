"""Prints each phase of a long job as it begins and ends, so that one that is cut off shows where it was."""

import contextlib
import threading
import time
from collections import Counter
from typing import Self

import psutil

SAMPLE_SECONDS = 0.1


class Phases:
    """A phase lasts until the next begins. Memory is each watched process's peak, without mapped files."""

    def __init__(self) -> None:
        self._watched: dict[str, psutil.Process] = {}
        self._peaks = Counter[str]()
        self._name, self._began = "", 0.0
        self._opened, self._closed = time.perf_counter(), threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._sample, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.end()
        self._closed.set()

    def watch(self, name: str, pid: int) -> None:
        self._watched = self._watched | {name: psutil.Process(pid)}

    def begin(self, name: str) -> None:
        if name != self._name:
            self.end()
            self._name, self._began, self._peaks = name, time.perf_counter(), Counter()
            print(f"at {self._began - self._opened:5.1f} s  {name:<44}", end="", flush=True)

    def end(self) -> None:
        if self._name:
            peaks = ", ".join(f"{name} {size / 1e6:,.0f} MB" for name, size in self._peaks.copy().items())
            print(f"{time.perf_counter() - self._began:7.2f} s  {peaks}", flush=True)
            self._name = ""

    def _sample(self) -> None:
        while not self._closed.wait(SAMPLE_SECONDS):
            for name, process in self._watched.items():
                # A child may end between being listed and being read.
                with contextlib.suppress(psutil.Error):
                    self._note(name, process)
                    for child in process.children():
                        self._note(f"{name}'s child", child)

    def _note(self, name: str, process: psutil.Process) -> None:
        memory = process.memory_info()
        self._peaks[name] = max(self._peaks[name], memory.rss - memory.shared)
