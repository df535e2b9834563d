"""Counting more keys than memory holds: they are dealt into ranges on disk, and each range is sorted once."""

import threading
from collections.abc import Iterable
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Indices, bounds_of, is_first, joined
from .tokens import Region

# A range's number is one byte, which NumPy sorts by counting.
MOST_RANGES = 256
RANGE_KEYS, MOST_KEYS_AT_ONCE = 2**22, 2**24
# A context's range is looked up by this many of its bits, so that the table stays in the processor's cache.
PREFIX_BITS = 20


class Tally(NamedTuple):
    """Different keys, in order. Most were seen only once, and need no count."""

    once: Indices
    often: Indices
    counts: Indices
    """Of those seen more often."""

    @property
    def parts(self) -> list[tuple[Indices, Indices]]:
        """Both kinds of key, with their counts."""
        return [(self.once, np.broadcast_to(1, len(self.once))), (self.often, self.counts)]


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

    def add(self, parts: Iterable[tuple[Array, Array]]) -> None:
        """Each part has targets and their contexts, and fits in the processor's cache."""
        keys, bounds = zip(*(self._dealt(*part) for part in parts), strict=True)
        # They go to disk as one block, so that a range is read back in few pieces.
        by_part = (
            [some[start:stop] for start, stop in pairwise(its.tolist())]
            for some, its in zip(keys, bounds, strict=True)
        )
        block = b"".join(chain.from_iterable(zip(*by_part, strict=True)))
        with self._lock, self._path.open("ab") as file:
            file.write(block)
            self._blocks.append(self._size + np.sum(bounds, axis=0))
            self._size = int(self._blocks[-1][-1])

    def _dealt(self, targets: Array, contexts: Array) -> tuple[memoryview, Indices]:
        """The keys by range, and each range's bounds among them."""
        ranges = self._range_of.take(contexts >> self._shift)
        order = ranges.argsort(kind="stable")
        firsts = ranges.searchsorted(np.arange(len(self.bounds) - 1, dtype=np.uint8), sorter=order)
        keys = contexts.astype(self._dtype, copy=False) << self._bits
        keys |= targets
        return keys.take(order, mode="wrap").data, np.append(firsts, len(order))

    def of_range(self, number: int) -> Tally:
        starts, stops = (np.array([block[number + end] for block in self._blocks]) for end in range(2))
        # One context can be most of a corpus.
        cuts = np.flatnonzero(np.diff(bounds_of(stops - starts)[:-1] // MOST_KEYS_AT_ONCE)) + 1
        parts = [
            self._counted(*spans) for spans in zip(np.split(starts, cuts), np.split(stops, cuts), strict=True)
        ]
        once, often, counts = parts[0] if len(parts) == 1 else _merged(parts)
        top = self.bounds[number] << self._bits >> 32 << 32 if self._dtype == "<u4" else 0
        once |= top
        often |= top
        return Tally(once, often, counts)

    def _counted(self, starts: Indices, stops: Indices) -> Tally:
        keys = Region(self._path, 0, self._dtype, self._size).gather(starts.tolist(), stops.tolist())
        keys.sort()
        is_bound = np.append(is_first(keys), True)
        firsts, lasts = np.flatnonzero(is_bound[:-1] != is_bound[1:]).reshape(-1, 2).T
        once = keys.compress(is_bound[:-1] & is_bound[1:])
        return Tally(once.astype(np.int64), keys.take(firsts).astype(np.int64), lasts - firsts + 1)


def _merged(tallies: list[Tally]) -> Tally:
    all_keys, all_counts = map(joined, zip(*(part for each in tallies for part in each.parts), strict=True))
    keys, places = np.unique(all_keys, return_inverse=True)
    counts = np.bincount(places, all_counts).astype(np.int64)
    return Tally(keys[counts == 1], keys[counts > 1], counts[counts > 1])


def summed(keys: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """The different keys in order, and their total counts. Both are below 2**32."""
    if not len(keys):
        return keys, counts
    if (span := int(keys.max()) - (least := int(keys.min()))) < len(keys):
        totals = np.zeros(span + 1, np.int64)
        np.add.at(totals, keys - least, counts)
        present = np.flatnonzero(totals)
        return present + least, totals[present]
    packed = np.sort((keys << 32 | counts).view(np.uint64))
    keys = (packed >> np.uint64(32)).view(np.int64)
    firsts = np.flatnonzero(is_first(keys))
    return keys[firsts], np.add.reduceat(packed.view(np.int64) & (2**32 - 1), firsts)
