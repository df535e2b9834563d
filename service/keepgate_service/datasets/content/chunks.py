"""What a kind of dataset shows of its items, so that they can be recognised in any other."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Array, Flags, Hashes, Indices
from .hashing import hash_spans, words_at

SHORTEST_LINE = 8


@dataclass(frozen=True)
class View:
    """One way of looking at a split. Two splits are compared in views that would show equal content alike."""

    name: str
    columns: tuple[str, ...] = ()
    is_partial: bool = False
    """It leaves something out, so it is evidence only where it still tells the items apart."""


LETTERS = View("letters")


@dataclass(frozen=True)
class Stream:
    """Items as symbols laid end to end, in which part of an item can be found too."""

    data: Array
    symbol: int
    """Bytes in each. Every position here counts bytes."""
    bounds: Indices
    lines: Indices | None = None
    """The bounds of the lines, if an item may have several."""
    is_row: Flags | None = None
    """For each symbol, if some are only context."""

    @cached_property
    def words(self) -> Hashes:
        return words_at(self.data)

    @cached_property
    def long_lines(self) -> tuple[Indices, Indices, Hashes]:
        """The start, stop and hash of each line that is long enough to be evidence."""
        bounds = self.bounds[:0] if self.lines is None else self.lines
        is_long = np.diff(bounds) >= SHORTEST_LINE
        starts, stops = bounds[:-1][is_long], bounds[1:][is_long]
        return starts, stops, hash_spans(self.words, starts, stops)


@dataclass(frozen=True)
class Chunk:
    places: Indices
    """Of its items, among those that were asked for. A very long item comes in several pieces."""
    hashes: Hashes
    stream: Stream | None = None

    @classmethod
    def of(cls, places: Indices, stream: Stream) -> Self:
        return cls(places, hash_spans(stream.words, stream.bounds[:-1], stream.bounds[1:]), stream)

    @property
    def size(self) -> int:
        """In bytes."""
        return len(self.stream.data) if self.stream else self.hashes.nbytes


def letters(text: Array, bounds: Indices, is_row: Flags | None = None) -> Stream:
    """UTF-8 text without its spacing, and with A to Z in lower case."""
    is_blank = text <= ord(" ")
    # The no-break space, the ideographic space, and the spaces from U+2000 to U+200B and at U+202F.
    padded = np.append(text, np.zeros(2, np.uint8))
    leads = np.flatnonzero(text >= 0xC2)
    first, second, third = (padded[leads + offset] for offset in range(3))
    wide = (second == 0x80) & (
        (first == 0xE2) & ((third <= 0x8B) | (third == 0xAF)) | (first == 0xE3) & (third == 0x80)
    )
    for size, found in (2, (first == 0xC2) & (second == 0xA0)), (3, wide):
        is_blank[np.minimum(leads[found, None] + np.arange(size), len(text) - 1)] = True
    blanks, kept = np.flatnonzero(is_blank), ~is_blank
    data = text[kept]
    data |= (data - np.uint8(ord("A")) < 26).view(np.uint8) << 5
    breaks = np.sort(np.append(bounds, np.flatnonzero(text == ord("\n"))))
    bounds, lines = (places - np.searchsorted(blanks, places) for places in (bounds, breaks))
    return Stream(data, 1, bounds, lines, None if is_row is None else is_row[kept])
