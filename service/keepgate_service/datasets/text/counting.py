"""Counting more keys than memory holds: they are dealt into ranges on disk, and each range is sorted once."""

import threading
from pathlib import Path

import numpy as np

from ..arrays import Array, Indices, bounds_of, is_first, joined
from .tokens import Region

# A key's range and its place in its block fit in 32 bits together, which sort faster than `argsort` does.
MOST_RANGES, PLACE_BITS = 256, 24
RANGE_KEYS, MOST_KEYS_AT_ONCE = 2**22, 2**24
# A context's range is looked up by this many of its bits, so that the table stays in the processor's cache.
PREFIX_BITS = 20


class Counts:
    """Of keys that are a context above a target. A range holds all of a context's keys."""

    def __init__(self, path: Path, bits: int, sample: Array, total: int) -> None:
        """A target has `bits` bits, and a context twice as many. The sample is of `total` contexts."""
        self._path, self._bits, self._shift = path, bits, max(2 * bits - PREFIX_BITS, 0)
        # Keys sort twice as fast in 32 bits, if the range that one is in can tell the rest.
        spans = 2 ** max(3 * bits - 32, 0)
        self._dtype, spans = ("<u4", spans) if 2 * spans <= MOST_RANGES else ("<u8", 1)
        prefixes = 2 ** (2 * bits - self._shift)
        shares = np.linspace(
            0, len(sample), min(total // RANGE_KEYS, MOST_RANGES - spans) + 1, endpoint=False
        )
        even = np.sort(sample >> self._shift)[shares[1:].astype(int)]
        cuts = np.union1d(np.arange(spans + 1) * (prefixes // spans), even)
        self._range_of = np.repeat(np.arange(len(cuts) - 1, dtype=np.uint8), np.diff(cuts))
        self.bounds: list[int] = (cuts << self._shift).tolist()
        """The first context of each range, and one past the last."""
        self._blocks: list[Indices] = []
        self._size, self._lock = 0, threading.Lock()

    def add(self, contexts: Array, targets: Array) -> None:
        order = np.left_shift(self._range_of.take(contexts >> self._shift), PLACE_BITS, dtype=np.uint32)
        order |= np.arange(len(order), dtype=np.uint32)
        order.sort()
        firsts = np.arange(len(self.bounds) - 1, dtype=np.uint32) << PLACE_BITS
        bounds = np.append(order.searchsorted(firsts), len(order))
        keys = contexts.astype(self._dtype, copy=False) << self._bits
        keys |= targets
        keys = keys.take(order & (2**PLACE_BITS - 1))
        with self._lock, self._path.open("ab") as file:
            file.write(keys.data)
            self._blocks.append(self._size + bounds)
            self._size += len(keys)

    def of_range(self, number: int) -> tuple[Indices, Indices]:
        """Its different keys in order, and their counts."""
        starts, stops = (np.array([block[number + end] for block in self._blocks]) for end in range(2))
        # One context can be most of a corpus.
        cuts = np.flatnonzero(np.diff(bounds_of(stops - starts)[:-1] // MOST_KEYS_AT_ONCE)) + 1
        parts = [
            self._counted(*spans) for spans in zip(np.split(starts, cuts), np.split(stops, cuts), strict=True)
        ]
        keys, counts = parts[0]
        if len(parts) > 1:
            keys, places = np.unique(joined(keys for keys, _ in parts), return_inverse=True)
            counts = np.bincount(places, joined(counts for _, counts in parts)).astype(np.int64)
        if self._dtype == "<u4":
            keys |= self.bounds[number] << self._bits >> 32 << 32
        return keys, counts

    def _counted(self, starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
        keys = Region(self._path, 0, self._dtype, self._size).gather(starts.tolist(), stops.tolist())
        keys.sort()
        bounds = np.flatnonzero(np.append(is_first(keys), True))
        return keys.take(bounds[:-1]).astype(np.int64), bounds[1:] - bounds[:-1]


def summed(keys: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """The different keys in order, and their total counts. Both are below 2**32."""
    if not len(keys):
        return keys, counts
    if (span := int(keys.max()) - (least := int(keys.min()))) < len(keys):
        totals = np.bincount(keys - least, counts, span + 1)
        present = np.flatnonzero(totals)
        return present + least, totals[present].astype(np.int64)
    packed = np.sort((keys << 32 | counts).view(np.uint64))
    keys = (packed >> np.uint64(32)).view(np.int64)
    firsts = np.flatnonzero(is_first(keys))
    return keys[firsts], np.add.reduceat(packed.view(np.int64) & (2**32 - 1), firsts)
