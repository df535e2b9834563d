"""The n-gram trainer's kernels, and how they are launched."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keepgate_kernels.device import Device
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

CUDA_WARP, TALLIES = map(PICK.constant, ("CUDA_WARP", "TALLIES"))
# On the host, handing fewer items than this to another core costs more than it saves.
HOST_ITEMS = 2**14


def blocks_for(device: Device, source: Source, items: int) -> int:
    each = HOST_ITEMS if device.threads == 1 else device.threads
    return min(device.parallel_blocks(source), items // each + 1)


def sift(
    device: Device, source: Source, count: int, outputs_for: Callable[[int], dict[str, Any]], **fields: Any
) -> None:
    """Launches a kernel of sieve.cuh twice. `outputs_for` gives the second's fields, from the number kept."""
    blocks = blocks_for(device, source, count)
    warps = blocks * max(1, device.threads // CUDA_WARP)
    sieve = {"count": count, "stretch": -(-count // (warps * CUDA_WARP)) * CUDA_WARP}
    tallies = device.zeros(4 * warps * TALLIES)
    device.launch(source, blocks, sieve=source.pack("Sieve", tallies=tallies, **sieve), **fields)
    counts = device.download(tallies, np.uint32).reshape(warps, TALLIES)
    sums = counts.cumsum(axis=0, dtype=np.uint32)
    tallies = device.upload(sums - counts)
    fields |= outputs_for(int(sums[-1, 0]))
    device.launch(
        source, blocks, sieve=source.pack("Sieve", tallies=tallies, is_writing=True, **sieve), **fields
    )
