"""An index of some content, and how much of other content it holds.

The index has a hash of each item, of each line, and of windows at regular steps. A copy is found by its
items' hashes whatever their order, and by its windows however it was cut into items.
"""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from keepgate_service.threads import in_threads

from ..arrays import Array, Flags, Hashes, Indices, bounds_of, count_distinct, is_first, joined, places_in
from .chunks import Chunk, Stream
from .hashing import hash_windows

# A window is as narrow as it can be while few of the content's own windows repeat, since by chance other
# text would match about as many. Large content gets the widest. Each is in bytes, with the share that may.
WIDEST, MOST_REPEATED = 64, {16: 0.01, 32: 0.15, 64: 1}
SMALL_BYTES, LARGE_BYTES, HUGE_ROWS = 2**21, 2**25, 2**28
# A window or line that occurs more often is a stock phrase, such as a licence, and no sign of a copy.
MOST_COPIES = 8
SIEVE_BITS = 28
# Threads that each made an index's sieve would each take its time and memory.
_making_sieve = threading.Lock()


@dataclass(frozen=True)
class Index:
    hashes: Hashes
    """Ascending."""
    width: int
    stride: int
    distinct: int
    """How many different items it has."""

    @classmethod
    def of(cls, chunks: Iterable[Chunk], rows: int) -> Self:
        chunks, head, size = iter(chunks), deque[Chunk](), 0
        while size <= LARGE_BYTES and (chunk := next(chunks, None)):
            head.append(chunk)
            size += chunk.size
        if size > LARGE_BYTES:
            width, stride = WIDEST, WIDEST // (1 if rows > HUGE_ROWS else 4)
        else:
            width, stride = _narrowest([chunk.stream for chunk in head if chunk.stream], size)

        def hashed(chunk: Chunk) -> tuple[Hashes, Hashes]:
            return chunk.hashes, _parts(chunk.stream, width, stride) if chunk.stream else chunk.hashes[:0]

        # These grow in place, where a list of arrays and their concatenation would need twice the room.
        items, parts = bytearray(), bytearray()
        let_go = (head.popleft() for _ in range(len(head)))
        for more_items, more_parts in in_threads(hashed, chain(let_go, chunks)):
            items += more_items.data
            parts += more_parts.data
        whole, rare = _at_most(items, None), _at_most(parts, MOST_COPIES)
        del items, parts
        hashes = np.concatenate([whole, rare])
        hashes.sort(kind="stable")
        return cls(hashes, width, stride, len(whole))

    def save(self, path: Path) -> None:
        # NumPy's `tofile` may say nothing of a full disk.
        with path.open("wb") as file:
            file.write(np.array([self.width, self.stride, self.distinct], np.uint64).data)
            file.write(self.hashes.data)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = np.asarray(np.memmap(path, np.uint64, "r"))
        return cls(stored[3:], *map(int, stored[:3]))

    @cached_property
    def _sieve(self) -> Flags:
        """Whether any hash begins with these bits, which spares searching for most of the others."""
        sieve = np.zeros(2 ** min(len(self.hashes).bit_length() + 3, SIEVE_BITS), bool)
        for first in range(0, len(self.hashes), 2**20):
            sieve[_top_bits(self.hashes[first : first + 2**20], sieve)] = True
        return sieve

    def find(self, hashes: Hashes) -> Indices:
        """The places of those that it has, in order."""
        if not (len(self.hashes) and len(hashes)):
            return np.empty(0, np.int64)
        if len(hashes) * 256 > len(self.hashes):
            with _making_sieve:
                sieve = self._sieve
            places = np.flatnonzero(sieve[_top_bits(hashes, sieve)])
        else:
            places = np.arange(len(hashes))
        places = places[np.argsort(hashes[places])]
        wanted = hashes[places]
        found = np.minimum(places_in(self.hashes, wanted), len(self.hashes) - 1)
        return np.sort(places[self.hashes[found] == wanted])

    def carriers(self, chunks: Iterable[Chunk], hashes: Hashes) -> Iterator[Indices]:
        """The places of the items that contain these hashes. `chunks` is the content that was indexed."""
        wanted = Index(np.unique(hashes), self.width, self.stride, 0)
        for chunk in chunks:
            yield chunk.places[wanted.find(chunk.hashes)]
            if stream := chunk.stream:
                parts, lines = _parts(stream, self.width, self.stride), stream.long_lines[0]
                found = wanted.find(parts)
                windows = (found[found >= len(lines)] - len(lines)) * self.stride
                # A window may reach a little into an innocent neighbour by chance.
                inner = (windows + self.width * eighths // 8 for eighths in (1, 4, 7))
                yield chunk.places[_item_at(stream, joined([lines[found[found < len(lines)]], *inner]))]


@dataclass(frozen=True)
class Match:
    shares: Array
    """How much of each item's rows was found, from 0 to 1. An item that is half found counts as a copy."""
    is_whole: Flags
    """Of which items nothing was lacking."""
    hashes: Hashes
    places: Indices
    """The evidence, if it was asked for: the hashes that were found, and in which item."""


def match(chunks: Iterable[Chunk], count: int, indexes: Sequence[Index], *, evidence: bool = False) -> Match:
    """Look for `count` items in all of the indexes together."""
    found, total = np.zeros(count), np.zeros(count)
    hashes, places = [], []
    for chunk, covered, sizes, (more_hashes, items) in in_threads(lambda c: _cover(c, indexes), chunks):
        np.add.at(found, chunk.places, covered)
        np.add.at(total, chunk.places, sizes)
        if evidence:
            hashes.append(more_hashes)
            places.append(chunk.places[items])
    shares = np.where(2 * found >= total, found > 0, found / np.maximum(total, 1))
    return Match(shares, found == np.maximum(total, 1), joined(hashes, np.uint64), joined(places))


def _cover(chunk: Chunk, indexes: Sequence[Index]) -> tuple[Chunk, Array, Array, tuple[Hashes, Indices]]:
    """How many symbols of each item were found, out of how many, and the evidence."""
    copies = joined(index.find(chunk.hashes) for index in indexes)
    covered, sizes = np.zeros(len(chunk.places)), np.ones(len(chunk.places))
    hashes, items = chunk.hashes[copies], copies
    if stream := chunk.stream:
        sizes = np.maximum(_rows_in(stream, stream.bounds[:-1], stream.bounds[1:]), 1).astype(float)
        starts, stops, parts = _found_parts(stream, indexes)
        if not (len(parts) or len(copies)):
            return chunk, covered, sizes, (hashes, items)
        run_starts, run_stops = _long_runs(stream, starts, stops, min(indexes, key=lambda one: one.width))
        np.add.at(covered, _item_at(stream, run_starts), _rows_in(stream, run_starts, run_stops))
        middles = (starts + stops) // 2
        owners = _item_at(stream, middles)
        in_run = np.searchsorted(run_starts, middles, "right") > np.searchsorted(run_stops, middles, "right")
        telling = in_run | (2 * covered >= sizes)[owners]
        hashes, items = np.append(hashes, parts[telling]), np.append(items, owners[telling])
    covered[copies] = sizes[copies]
    return chunk, covered, sizes, (hashes, items)


def _found_parts(stream: Stream, indexes: Sequence[Index]) -> tuple[Indices, Indices, Hashes]:
    """The start, stop and hash of each line and window that some index has."""
    starts, stops, hashes = [], [], []
    line_starts, line_stops, lines = stream.long_lines
    for width in {index.width for index in indexes}:
        windows = hash_windows(stream.words, width, stream.symbol)
        for index in (index for index in indexes if index.width == width):
            at_line, at_window = index.find(lines), index.find(windows)
            starts += [line_starts[at_line], at_window * stream.symbol]
            stops += [line_stops[at_line], at_window * stream.symbol + width]
            hashes += [lines[at_line], windows[at_window]]
    return joined(starts), joined(stops), joined(hashes, np.uint64)


def _long_runs(stream: Stream, starts: Indices, stops: Indices, index: Index) -> tuple[Indices, Indices]:
    """The stretches of an item that these spans cover, where that is no chance.

    A stretch must be a window and a half long, or nearly all of its item, or half of it within so long a run.
    """
    starts, stops = np.sort(starts), np.sort(stops)
    gaps = np.flatnonzero(starts[1:] > stops[:-1])
    starts, stops = np.append(starts[:1], starts[gaps + 1]), np.append(stops[gaps], stops[-1:])
    cuts = np.sort(np.concatenate([starts, stops, stream.bounds]))
    cuts = cuts[is_first(cuts)]
    is_covered = np.searchsorted(starts, cuts[:-1], "right") > np.searchsorted(stops, cuts[:-1], "right")
    runs = (stops - starts)[np.searchsorted(starts, cuts[:-1][is_covered], "right") - 1]
    starts, stops = cuts[:-1][is_covered], cuts[1:][is_covered]
    item_sizes = np.diff(stream.bounds)[_item_at(stream, starts)]
    is_long = stops - starts >= np.minimum(1.5 * index.width, 0.9 * item_sizes - 2 * index.stride)
    is_long |= (runs >= 1.5 * index.width) & (2 * (stops - starts) >= item_sizes)
    return starts[is_long], stops[is_long]


def _rows_in(stream: Stream, starts: Indices, stops: Indices) -> Indices:
    starts, stops = starts // stream.symbol, stops // stream.symbol
    if stream.is_row is None:
        return stops - starts
    before = bounds_of(stream.is_row)
    return before[stops] - before[starts]


def _item_at(stream: Stream, positions: Indices) -> Indices:
    return np.searchsorted(stream.bounds, positions, "right") - 1


def _parts(stream: Stream, width: int, stride: int) -> Hashes:
    """Of the lines, then of the windows."""
    return np.append(stream.long_lines[2], hash_windows(stream.words, width, stride))


def _narrowest(streams: Sequence[Stream], size: int) -> tuple[int, int]:
    """The width of a window, and the step between two."""
    symbol = streams[0].symbol if streams else 1
    # Eight tokens say much more than sixteen letters do.
    for width in (width for width in MOST_REPEATED if width * symbol >= 32):
        stride = symbol if size <= SMALL_BYTES else width // 4
        windows = joined((hash_windows(stream.words, width, stride) for stream in streams), np.uint64)
        if count_distinct(windows) >= (1 - MOST_REPEATED[width]) * len(windows):
            break
    return width, stride


def _at_most(buffer: bytearray, copies: int | None) -> Hashes:
    """The different hashes in order, but for those that occur more often than this."""
    hashes = np.frombuffer(buffer, np.uint64)
    hashes.sort()
    kept = is_first(hashes)
    if copies:
        kept[:-copies] &= hashes[copies:] != hashes[:-copies]
    return hashes[kept]


def _top_bits(hashes: Hashes, sieve: Flags) -> Indices:
    return (hashes >> np.uint64(65 - len(sieve).bit_length())).view(np.int64)
