"""Quick 64-bit hashes of many values at once. A collision can only make data look less fresh than it is."""

import numpy as np

from ..arrays import Array, Hashes, Indices, bounds_of, ranks

WORD = 8
ODD = np.uint64(0x9E3779B97F4A7C15)


def mix(values: Hashes) -> Hashes:
    """Scramble in place."""
    for _ in range(2):
        values ^= values >> np.uint64(32)
        values *= ODD
    values ^= values >> np.uint64(29)
    return values


def words_at(data: Array) -> Hashes:
    """For each byte, the eight that begin there, with zeros past the end."""
    padded = np.concatenate([data, np.zeros(WORD, np.uint8)])
    return np.ndarray((len(data) + 1,), "<u8", padded, strides=(1,))


def hash_spans(words: Hashes, starts: Indices, stops: Indices) -> Hashes:
    """Of the bytes from each start to its stop."""
    lengths = stops - starts
    counts = -(-lengths // WORD)
    bounds, nth = bounds_of(counts), ranks(counts)
    taken = words[np.repeat(starts, counts) + nth * WORD]
    filled = counts > 0
    taken[bounds[1:][filled] - 1] <<= (-lengths[filled] % WORD * 8).astype(np.uint64)
    taken += (nth.view(np.uint64) + np.uint64(1)) * ODD
    sums = lengths.astype(np.uint64)
    sums[filled] += np.add.reduceat(mix(taken), bounds[:-1][filled])
    return mix(sums)


def hash_windows(words: Hashes, width: int, stride: int) -> Hashes:
    """Of the `width` bytes that begin at each multiple of `stride`."""
    places = max(len(words) - width, 0)
    hashes = np.zeros(-(-places // stride), np.uint64)
    for offset in range(0, width, WORD):
        hashes ^= words[offset : offset + places : stride]
        hashes *= ODD
        hashes ^= hashes >> np.uint64(32)
    return hashes
