"""Where kernels run: `cuda`, or `host`, which is the same source built for the CPU. Neither stands in
for the other."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from keepgate_kernels.errors import DeviceError
from keepgate_kernels.geometry import kernel_tables
from keepgate_kernels.source import Array, Source

__all__ = ["Buffer", "Device", "DeviceError", "Halt", "has_gpu", "never", "open_device"]

Halt = Callable[[], bool]


def never() -> bool:
    return False


@dataclass(frozen=True)
class Buffer:
    """Device memory, valid while this object lives."""

    memory: Any
    address: int
    size: int


class Device(ABC):
    kind: str
    threads: int
    """In a block."""
    audited: dict[str, str]
    """The SHA-256 of each build that has been loaded: on `cuda`, of the PTX that passed the audit."""

    @abstractmethod
    def describe(self) -> dict[str, str]: ...

    @abstractmethod
    def zeros(self, size: int) -> Buffer: ...

    @abstractmethod
    def empty(self, size: int) -> Buffer: ...

    @abstractmethod
    def write(self, buffer: Buffer, content: Array) -> None:
        """Fills a buffer from an array of u8."""

    def upload(self, array: Array) -> Buffer:
        buffer = self.empty(array.nbytes)
        self.write(buffer, array.ravel().view(np.uint8))
        return buffer

    def share(self, array: Array) -> Buffer:
        """For an array that neither side will change, so that the host need not copy it."""
        return self.upload(array)

    def trim(self) -> None:  # noqa: B027
        """Gives back memory that was freed and kept for reuse."""

    @abstractmethod
    def sort(self, buffer: Buffer) -> None:
        """Sorts a buffer of u64 in place."""

    @abstractmethod
    def download(self, buffer: Buffer, dtype: DTypeLike, first: int = 0, count: int | None = None) -> Array:
        """A copy of the buffer's items from `first`, `count` of them or all."""

    @abstractmethod
    def parallel_blocks(self, source: Source) -> int:
        """How many blocks of this kernel run at once. Loads the kernel, building it if need be."""

    @abstractmethod
    def team_blocks(self, source: Source) -> int:
        """How many blocks of a launch may wait for one another."""

    @abstractmethod
    def run(self, source: Source, blocks: int, arguments: Array, halt: Halt, together: bool) -> None:
        """Run the kernel to its end, raising the flag at `halt_flag` once `halt()` is true."""

    def launch(
        self, source: Source, blocks: int, /, halt: Halt = never, together: bool = False, **fields: Any
    ) -> None:
        """Run a kernel with these fields of its arguments struct; a `Buffer` stands for its address.

        Fields named `geometry` and `halt` are filled in here. `together` is for blocks that form teams.
        """
        flag = self.halt_flag
        given = {"geometry": self._geometry, "halt": flag, **fields}
        names = set(source.struct(source.arguments).names or ()) | set(fields)
        values = {name: value for name, value in given.items() if name in names}
        self.run(source, blocks, source.pack(source.arguments, **values), halt, together)

    @cached_property
    def halt_flag(self) -> Buffer:
        return self.zeros(8)

    @cached_property
    def _geometry(self) -> Buffer:
        return self.upload(kernel_tables())


def span(dtype: DTypeLike, first: int, count: int | None) -> slice:
    """The bytes of `count` items from `first`."""
    size = np.dtype(dtype).itemsize
    return slice(first * size, None if count is None else (first + count) * size)


@cache
def open_device(kind: str) -> Device:
    if kind == "host":
        from keepgate_kernels.host import HostDevice

        return HostDevice()
    if kind != "cuda":
        raise DeviceError(f"no device is called {kind!r}: use cuda or host")
    try:
        from keepgate_kernels.cuda import CudaDevice
    except ImportError as error:
        raise DeviceError("CuPy is not installed: install keepgate's cuda12 or cuda13 extra") from error
    return CudaDevice()


@cache
def has_gpu() -> bool:
    """Whether the NVIDIA driver lists a card. It asks in another process, so this one may still fork."""
    try:
        return "GPU" in subprocess.check_output(["nvidia-smi", "-L"], text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return False
