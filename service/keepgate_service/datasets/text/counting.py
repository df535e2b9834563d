"""Counting more keys than memory holds: sorted runs go to disk, and come back a range of keys at a time."""

import threading
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..arrays import Array, Flags, Hashes, Indices, is_first, joined
from .tokens import Region

# An entry is a key above its count. A longer run of one key becomes several entries.
COUNT_BITS, LONGEST_RUN = 16, 2**15
FENCE = 2**9
PART_ENTRIES = 2**22


class Counts:
    """Of keys below 2**48."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._lock = path, 0, threading.Lock()
        self._runs: list[tuple[int, int, Hashes]] = []
        """Where each run starts and stops, and an entry in every FENCE of it."""

    def add(self, keys: Array, sieve: Callable[[Array], Flags]) -> None:
        """Sorts the keys in place, and counts those that the sieve lets through."""
        keys.sort()
        firsts = is_first(keys)
        firsts[::LONGEST_RUN] = True
        starts = np.flatnonzero(firsts)
        entries = keys[starts].astype(np.uint64, copy=False)
        wanted = sieve(entries)
        entries <<= np.uint64(COUNT_BITS)
        entries |= np.diff(starts, append=len(keys)).view(np.uint64)
        entries = entries[wanted]
        with self._lock, self._path.open("ab") as file:
            entries.tofile(file)
            self._runs.append((self._size, self._size + len(entries), entries[::FENCE].copy()))
            self._size += len(entries)

    def ranges(self, low_bits: int) -> Iterator[tuple[int, int]]:
        """Ranges that cover all keys, and keep together those that differ only in their low bits."""
        fences = np.sort(joined((fence for *_, fence in self._runs), np.uint64))
        step = max(PART_ENTRIES // FENCE, 1)
        cuts = np.unique(fences[step::step] >> np.uint64(COUNT_BITS + low_bits)).tolist()
        return pairwise([0, *(cut << low_bits for cut in cuts), 2 ** (64 - COUNT_BITS)])

    def between(self, low: int, high: int) -> tuple[Indices, Indices]:
        """The different keys from `low` up to `high` in order, and their counts."""
        first, last = np.uint64(low << COUNT_BITS), np.uint64(max((high << COUNT_BITS) - 1, 0))
        starts, stops = [], []
        for start, stop, fence in self._runs:
            starts.append(start + max(int(fence.searchsorted(first)) - 1, 0) * FENCE)
            stops.append(min(start + int(fence.searchsorted(last, "right")) * FENCE, stop))
        entries = Region(self._path, 0, "<u8", self._size).gather(starts, stops)
        entries.sort()
        entries = entries[entries.searchsorted(first) : entries.searchsorted(last, "right")]
        keys = (entries >> np.uint64(COUNT_BITS)).view(np.int64)
        firsts = np.flatnonzero(is_first(keys))
        entries &= np.uint64(2**COUNT_BITS - 1)
        totals = np.cumsum(entries.view(np.int64))
        return keys[firsts], np.diff(totals[np.append(firsts[1:], len(keys))[: len(firsts)] - 1], prepend=0)
