"""The n-gram trainer's kernels, and how they are launched."""

from typing import Any

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.source import PACKAGE, Source

CENSUS = Source(PACKAGE / "ngram" / "census.cu")
PICK = Source(PACKAGE / "ngram" / "pick.cu")
KEYS = Source(PACKAGE / "ngram" / "keys.cu")
GATHER = Source(PACKAGE / "ngram" / "gather.cu")
LENGTHEN = Source(PACKAGE / "ngram" / "lengthen.cu")
RARITIES = Source(PACKAGE / "ngram" / "rarities.cu")
BACKOFFS = Source(PACKAGE / "ngram" / "backoffs.cu")
SCORE_ROWS = Source(PACKAGE / "ngram" / "score_rows.cu")
EXPECT = Source(PACKAGE / "ngram" / "expect.cu")
LIKEST = Source(PACKAGE / "ngram" / "likest.cu")

CUDA_WARP, TALLIES = map(PICK.constant, ("CUDA_WARP", "TALLIES"))
# On the host, handing fewer items than this to another core costs more than it saves.
HOST_ITEMS = 2**14


def blocks_for(device: Device, source: Source, items: int) -> int:
    each = HOST_ITEMS if device.threads == 1 else device.threads
    return min(device.parallel_blocks(source), items // each + 1)


class Sieve:
    """A kernel of sieve.cuh, which keeps some of `count` items in order. Making this counts them."""

    def __init__(self, device: Device, source: Source, count: int, **fields: Any) -> None:
        self._device, self._source, self._count, self._fields = device, source, count, fields
        self._blocks = blocks_for(device, source, count)
        warps = self._blocks * max(1, device.threads // CUDA_WARP)
        self._stretch = -(-count // (warps * CUDA_WARP)) * CUDA_WARP
        tallies = device.zeros(4 * warps * TALLIES)
        self._launch(tallies, is_writing=False)
        by_warp = device.download(tallies, np.uint32).reshape(warps, TALLIES)
        sums = by_warp.cumsum(axis=0, dtype=np.uint32)
        self._before_each_warp = sums - by_warp
        self.kept = int(sums[-1, 0])

    def write(self, **outputs: Any) -> None:
        """`outputs` are the kernel's further fields, with room for the items that are kept."""
        self._launch(self._device.upload(self._before_each_warp), is_writing=True, **outputs)

    def _launch(self, tallies: Buffer, is_writing: bool, **outputs: Any) -> None:
        sieve = self._source.pack(
            "Sieve", tallies=tallies, count=self._count, stretch=self._stretch, is_writing=is_writing
        )
        self._device.launch(self._source, self._blocks, sieve=sieve, **self._fields, **outputs)
