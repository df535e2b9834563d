"""The host device: each block of a kernel is one call, on a thread of its own, into a C++ build."""

import ctypes
import hashlib
import os
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from numpy.typing import DTypeLike

from keepgate_kernels import build
from keepgate_kernels.device import Buffer, Device, Halt, never, span
from keepgate_kernels.source import Array, Source

POLL_SECONDS = 0.02


class HostDevice(Device):
    kind = "host"
    threads = 1

    def __init__(self, team: int = 1) -> None:
        """Teams spin while they wait, which shared cores punish: a `team` above 1 is for tests."""
        self.audited = {}
        self._compiler = build.compiler_version()
        self._team = team
        self._cores = os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(max(self._cores, team))
        self._entries: dict[Source, Callable[[int, int, int], None]] = {}

    def describe(self) -> dict[str, str]:
        return {
            "kind": self.kind,
            "name": platform.machine(),
            "compiler": self._compiler,
            "numpy": np.__version__,
        }

    def zeros(self, size: int) -> Buffer:
        return self.share(np.zeros(size, np.uint8))

    def empty(self, size: int) -> Buffer:
        return self.share(np.empty(size, np.uint8))

    def write(self, buffer: Buffer, content: Array) -> None:
        buffer.memory[:] = content

    def share(self, array: Array) -> Buffer:
        memory = array.ravel().view(np.uint8)
        return Buffer(memory, memory.ctypes.data, memory.nbytes)

    def sort(self, buffer: Buffer) -> None:
        buffer.memory.view(np.uint64).sort()

    def download(self, buffer: Buffer, dtype: DTypeLike, first: int = 0, count: int | None = None) -> Array:
        return np.array(buffer.memory[span(dtype, first, count)]).view(dtype)

    def parallel_blocks(self, source: Source) -> int:
        self._entry(source)
        return self._cores

    def team_blocks(self, source: Source) -> int:
        return self._team

    def run(self, source: Source, blocks: int, arguments: Array, halt: Halt, together: bool) -> None:
        entry = self._entry(source)
        flag = self.halt_flag.memory
        flag[:] = 0
        if blocks == 1 and halt is never:
            entry(arguments.ctypes.data, 0, 1)
            return
        calls = [self._pool.submit(entry, arguments.ctypes.data, block, blocks) for block in range(blocks)]
        try:
            while wait(calls, POLL_SECONDS).not_done and not halt():
                pass
        finally:
            # Also on an interrupt: the blocks must be done with their memory before it can be freed.
            flag[:] = 1
            wait(calls)

    def _entry(self, source: Source) -> Callable[[int, int, int], None]:
        if source not in self._entries:
            library = build.host_library(source)
            entry = ctypes.CDLL(str(library))[source.entry]
            entry.argtypes, entry.restype = (ctypes.c_void_p, ctypes.c_int, ctypes.c_int), None
            self._entries[source] = entry
            self.audited[source.entry] = hashlib.sha256(library.read_bytes()).hexdigest()
        return self._entries[source]
