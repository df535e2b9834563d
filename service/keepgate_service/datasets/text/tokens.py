"""Tokenized documents on disk, read a batch at a time. Each begins with the start marker, found nowhere else.

Nothing here maps a file: the pages of a map would count as this process's memory.
"""

import json
import os
import struct
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np

from keepgate_service.threads import in_threads

from ..arrays import Array, Flags, Hashes, Indices, bounds_of, joined, ranks
from ..content.chunks import LETTERS, Chunk, Stream, View, letters
from ..content.hashing import hash_spans, mix, words_at
from .spelling import Spelling

START, END = 0, 1
# A batch stays near the processor. A longer document is hashed in pieces, so their size decides its split.
BATCH_TOKENS, BATCH_DOCUMENTS, PIECE_TOKENS = 2**18, 2**18, 2**20
IDS = View("ids")

Block = tuple[Array, Flags]
"""Token ids, and whether each is a target."""
Spans = tuple[Indices, Indices, Indices]
"""For each document of a batch, or piece of one: its place among those asked for, its start and its stop."""


@dataclass(frozen=True)
class Region:
    """An array within a file."""

    path: Path
    offset: int
    dtype: str
    count: int

    def read(self, start: int, stop: int) -> Array:
        return self.gather([start], [min(stop, self.count)])

    def gather(self, starts: list[int], stops: list[int]) -> Array:
        values = np.empty(sum(stops) - sum(starts), self.dtype)
        free, size = values.view(np.uint8).data, values.itemsize
        with self.path.open("rb", buffering=0) as file:
            descriptor = file.fileno()
            for start, stop in zip(starts, stops, strict=True):
                length = (stop - start) * size
                if os.preadv(descriptor, [free[:length]], self.offset + start * size) < length:
                    raise OSError(f"{self.path} is shorter than its header says")
                free = free[length:]
        return values


@dataclass(frozen=True)
class Regions:
    """Arrays in several files, as if they were one."""

    parts: Sequence[Region]

    @property
    def count(self) -> int:
        return sum(part.count for part in self.parts)

    def gather(self, starts: list[int], stops: list[int]) -> Array:
        bounds, pieces = bounds_of(np.array([part.count for part in self.parts])).tolist(), []
        # Spans nearly always lie within one file, and then many in a row do.
        for number, spans in groupby(
            zip(starts, stops, strict=True), lambda span: bisect(bounds, span[0]) - 1
        ):
            firsts, lasts = (np.array(each) - bounds[number] for each in zip(*spans, strict=True))
            if lasts.max() <= self.parts[number].count:
                pieces.append(self.parts[number].gather(firsts.tolist(), lasts.tolist()))
                continue
            for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
                pieces.append(self.parts[number].read(first, last))
                if (stop := last + bounds[number]) > bounds[number + 1]:
                    pieces.append(self.gather([bounds[number + 1]], [stop]))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


@dataclass(frozen=True)
class TokenBatch:
    """Documents end to end. A very long one comes in pieces."""

    places: Indices
    bounds: Indices
    ids: Array
    is_target: Flags


@dataclass
class Tokens:
    ids: Region | Regions
    targets: Region | None
    """None if every token but the start marker is one."""
    spelling: Spelling

    @classmethod
    def in_place(cls, blocks: Iterable[Block], files: Sequence[Region], spelling: Spelling) -> Self:
        """For files that hold the blocks' ids as they are, with no mask, and so need no copy."""
        tokens = cls(files[0] if len(files) == 1 else Regions(files), None, spelling)
        tokens.outline = _outline(blocks)
        return tokens

    @classmethod
    def collect(cls, blocks: Iterable[Block], folder: Path, spelling: Spelling) -> Self:
        """Write the blocks to scratch files."""
        paths = folder / "ids", folder / "targets"

        def written() -> Iterator[Block]:
            with paths[0].open("wb") as ids, paths[1].open("wb") as targets:
                for block in blocks:
                    ids.write(block[0].tobytes())
                    targets.write(block[1].tobytes())
                    yield block

        outline = _outline(written())
        count = int(outline[0][-1])
        tokens = cls(Region(paths[0], 0, "<u2", count), Region(paths[1], 0, "?", count), spelling)
        tokens.outline = outline
        return tokens

    @cached_property
    def outline(self) -> tuple[Indices, Indices]:
        """The documents' bounds, and the rows of each."""
        starts = range(0, self.ids.count, BATCH_TOKENS)
        return _outline(self.block(start, start + BATCH_TOKENS) for start in starts)

    @property
    def bounds(self) -> Indices:
        return self.outline[0]

    @property
    def rows(self) -> Indices:
        return self.outline[1]

    def block(self, start: int, stop: int) -> Block:
        return self._gather([start], [min(stop, self.ids.count)])

    def _gather(self, starts: list[int], stops: list[int]) -> Block:
        ids = self.ids.gather(starts, stops)
        return ids, self.targets.gather(starts, stops) if self.targets else ids != START

    def batches(self, documents: Indices) -> Iterator[TokenBatch]:
        """The next are read while one is in use."""
        return in_threads(self._batch, self._spans(documents))

    def _spans(self, documents: Indices) -> Iterator[Spans]:
        for first in range(0, len(documents), BATCH_DOCUMENTS):
            some = documents[first : first + BATCH_DOCUMENTS]
            starts, stops = self.bounds[some], self.bounds[some + 1]
            pieces = -((starts - stops) // PIECE_TOKENS)
            places = np.repeat(np.arange(len(some)), pieces)
            starts = starts[places] + ranks(pieces) * PIECE_TOKENS
            stops = np.minimum(stops[places], starts + PIECE_TOKENS)
            cuts = np.flatnonzero(np.diff(bounds_of(stops - starts)[:-1] // BATCH_TOKENS)) + 1
            yield from zip(*(np.split(all_, cuts) for all_ in (first + places, starts, stops)), strict=True)

    def _batch(self, batch: Spans) -> TokenBatch:
        places, starts, stops = batch
        gaps = np.flatnonzero(starts[1:] != stops[:-1])
        spans = np.append(starts[0], starts[gaps + 1]).tolist(), np.append(stops[gaps], stops[-1]).tolist()
        return TokenBatch(places, bounds_of(stops - starts), *self._gather(*spans))

    def content(self, view: View, items: Indices) -> Iterator[Chunk]:
        """Markers are no content, so that it does not matter where they stand."""

        def shown(spans: Spans) -> Chunk:
            batch = self._batch(spans)
            is_marker = self.spelling.is_marker(batch.ids)
            is_masked = not (batch.is_target | is_marker).all()
            if view == LETTERS:
                text, bounds = self.spelling.spell(batch.ids)
                is_row = np.repeat(batch.is_target, np.diff(bounds)) if is_masked else None
                return Chunk.of(batch.places, letters(text, bounds[batch.bounds], is_row))
            bounds = batch.bounds - np.searchsorted(np.flatnonzero(is_marker), batch.bounds)
            kept = ~is_marker
            is_row = batch.is_target[kept] if is_masked else None
            return Chunk.of(batch.places, Stream(batch.ids[kept].view(np.uint8), 2, 2 * bounds, None, is_row))

        return in_threads(shown, self._spans(items))

    def keys(self) -> Indices:
        """A hash of each document's ids."""

        def hashed(spans: Spans) -> tuple[Indices, Hashes]:
            batch, offsets = self._batch(spans), spans[1] - self.bounds[spans[0]]
            hashes = hash_spans(
                words_at(batch.ids.view(np.uint8)), 2 * batch.bounds[:-1], 2 * batch.bounds[1:]
            )
            return batch.places, mix(hashes + offsets.view(np.uint64))

        keys = np.zeros(len(self.rows), np.uint64)
        for places, hashes in in_threads(hashed, self._spans(np.arange(len(keys)))):
            np.add.at(keys, places, hashes)
        return keys.view(np.int64)

    def write(self, items: Indices, most_rows: int | None, path: Path) -> int:
        """As safetensors. The last document is cut after the last row that is wanted."""
        rows, count = int(self.rows[items].sum()), int((self.bounds[items + 1] - self.bounds[items]).sum())
        if most_rows and rows >= most_rows:
            rows, count, lacking = most_rows, 0, most_rows
            for batch in self.batches(items):
                if len(places := np.flatnonzero(batch.is_target)) >= lacking:
                    count += int(places[lacking - 1]) + 1
                    break
                count, lacking = count + len(batch.ids), lacking - len(places)
        with path.open("wb") as file:
            start, done = file.write(_header(count)), 0
            for batch in self.batches(items):
                for offset, values in (2 * done, batch.ids), (2 * count + done, batch.is_target):
                    file.seek(start + offset)
                    file.write(values[: count - done].data)
                done = min(done + len(batch.ids), count)
        return rows


def regions_of(path: Path) -> tuple[Region, Region]:
    """The ids and the target flags of a split's file."""
    with path.open("rb") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(size))
    ids, targets = (
        Region(path, 8 + size + header[name]["data_offsets"][0], dtype, header[name]["shape"][0])
        for name, dtype in (("tokens", "<u2"), ("is_target", "?"))
    )
    return ids, targets


def _header(count: int) -> bytes:
    """The library writes the same, but only with all of the tensors in memory."""
    tensors = {
        "__metadata__": {"format": "1"},
        "tokens": {"dtype": "U16", "shape": [count], "data_offsets": [0, 2 * count]},
        "is_target": {"dtype": "U8", "shape": [count], "data_offsets": [2 * count, 3 * count]},
    }
    text = json.dumps(tensors, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def _outline(blocks: Iterable[Block]) -> tuple[Indices, Indices]:
    starts, rows_before, count, rows = [], [], 0, 0
    for ids, is_target in blocks:
        firsts, others = np.flatnonzero(ids == START), np.flatnonzero(~is_target)
        starts.append(count + firsts)
        rows_before.append(rows + firsts - np.searchsorted(others, firsts))
        count, rows = count + len(ids), rows + len(ids) - len(others)
    return joined([*starts, np.array([count])]), np.diff(joined([*rows_before, np.array([rows])]))
