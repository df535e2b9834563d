"""The cuda device: audited PTX, loaded from memory and launched through CuPy. Limits come from the card."""

import hashlib
import time
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from keepgate_kernels import build
from keepgate_kernels.device import Buffer, Device, Halt, never, span
from keepgate_kernels.errors import DeviceError
from keepgate_kernels.source import LAYOUT, Array, Source

MAX_DYNAMIC_SHARED_BYTES = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
# Even the shortest sleep takes 50 microseconds, so a launch is first watched without one.
WATCHED_SECONDS = 0.005
LONGEST_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Loaded:
    function: Any
    shared_bytes: int
    resident_blocks: int


class CudaDevice(Device):
    kind = "cuda"
    threads = LAYOUT.constant("CUDA_THREADS")

    def __init__(self) -> None:
        try:
            self._card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise DeviceError(f"no usable GPU ({error}): check the NVIDIA driver with nvidia-smi") from error
        self.audited = {}
        self._loaded: dict[Source, Loaded] = {}
        self._beside = cupy.cuda.Stream(non_blocking=True)
        # Allocating makes the context, which loading a module needs.
        self.zeros(1)

    def describe(self) -> dict[str, str]:
        return {
            "kind": self.kind,
            "name": self._card["name"].decode(),
            "capability": f"{self._card['major']}.{self._card['minor']}",
            "driver": str(cupy.cuda.runtime.driverGetVersion()),
            "nvrtc": build.nvrtc_version(),
            "cupy": cupy.__version__,
            "numpy": np.__version__,
        }

    # Pointers in place of CuPy's arrays, whose upkeep would be a twentieth of a short pass.
    def empty(self, size: int) -> Buffer:
        memory = cupy.cuda.alloc(size)
        return Buffer(memory, memory.ptr, size)

    def zeros(self, size: int) -> Buffer:
        buffer = self.empty(size)
        buffer.memory.memset_async(0, size)
        return buffer

    def trim(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

    def sort(self, buffer: Buffer) -> None:
        if buffer.size:
            cupy.ndarray(buffer.size // 8, np.uint64, buffer.memory).sort()

    def write(self, buffer: Buffer, content: Array) -> None:
        buffer.memory.copy_from_host_async(content.ctypes.data, content.nbytes)

    def download(self, buffer: Buffer, dtype: DTypeLike, first: int = 0, count: int | None = None) -> Array:
        start, stop, _ = span(dtype, first, count).indices(buffer.size)
        content = np.empty(stop - start, np.uint8)
        (buffer.memory + start).copy_to_host(content.ctypes.data, content.nbytes)
        return content.view(dtype)

    def parallel_blocks(self, source: Source) -> int:
        return self._load(source).resident_blocks

    def team_blocks(self, source: Source) -> int:
        return self.parallel_blocks(source)

    def run(self, source: Source, blocks: int, arguments: Array, halt: Halt, together: bool) -> None:
        kernel = self._load(source)
        stream = cupy.cuda.get_current_stream()
        kernel.function(
            (blocks,), (self.threads,), (arguments,), kernel.shared_bytes, enable_cooperative_groups=together
        )
        started = time.monotonic()
        try:
            while halt is not never and not stream.done:
                if halt():
                    self._halt()
                if (waited := time.monotonic() - started) > WATCHED_SECONDS:
                    time.sleep(min(waited / 100, LONGEST_POLL_SECONDS))
        except BaseException:
            self._halt()
            raise
        stream.synchronize()

    def _halt(self) -> None:
        """Raises the flag through a copy engine, which works while the kernel fills the card."""
        flag = self.halt_flag.memory
        raised = np.ones(1, np.int64)
        flag.copy_from_host_async(raised.ctypes.data, raised.nbytes, self._beside)
        self._beside.synchronize()
        flag.memset_async(0, raised.nbytes)
        cupy.cuda.get_current_stream().synchronize()

    def _load(self, source: Source) -> Loaded:
        if source not in self._loaded:
            ptx = build.ptx(source, 10 * self._card["major"] + self._card["minor"])
            shared, limit = build.shared_bytes(ptx), self._card["sharedMemPerBlockOptin"]
            if shared > limit:
                raise DeviceError(
                    f"{source.entry} needs {shared} bytes of shared memory; this card has {limit}"
                )
            module, driver = cupy.cuda.Module(), cupy.cuda.driver
            try:
                module.load(ptx.encode())
            except driver.CUDADriverError as error:
                needed = f"it must support CUDA {build.nvrtc_version()}"
                raise DeviceError(f"the driver refused {source.entry} ({error}): {needed}") from error
            function = module.get_function(source.entry)
            driver.funcSetAttribute(function.ptr, MAX_DYNAMIC_SHARED_BYTES, shared)
            each = driver.occupancyMaxActiveBlocksPerMultiprocessor(function.ptr, self.threads, shared)
            self._loaded[source] = Loaded(function, shared, each * self._card["multiProcessorCount"])
            self.audited[source.entry] = hashlib.sha256(ptx.encode()).hexdigest()
        return self._loaded[source]
