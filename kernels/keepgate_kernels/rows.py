"""Token streams, and the rows that the kernels read from them."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.errors import ModelError
from keepgate_kernels.source import LAYOUT, PACKAGE, Array, Source

REPEATS = Source(PACKAGE / "repeats.cu")
START_MARKER, END_MARKER = 0, 1
MAX_CONTEXT = LAYOUT.constant("MAX_CONTEXT")
MAX_TOKENS = 2**31 - 1
# Tokens worked on at once, so that no temporary array grows with the corpus.
STRETCH = 2**18


@dataclass
class Placed:
    tokens: Buffer
    positions: Buffer
    lengths: Buffer
    repeats: Buffer | None = None


class Corpus:
    """Documents end to end, each opening with id 0. A row is a target and its past in the document."""

    def __init__(
        self,
        tokens: Array,
        is_target: Array,
        vocabulary: int,
        opens: Array | None = None,
        tokenizer: bytes | None = None,
    ) -> None:
        """The arrays may be memory maps, and are not copied.

        `opens` marks where documents begin, if that is not at each id 0. `tokenizer` is the dataset's file.
        """
        if tokens.shape != is_target.shape or tokens.ndim != 1 or len(tokens) > MAX_TOKENS:
            raise ModelError(f"a corpus is up to {MAX_TOKENS} token ids, and a target flag for each")
        if len(tokens) and (tokens.max() >= vocabulary or (tokens.dtype.kind != "u" and tokens.min() < 0)):
            raise ModelError(f"the corpus has token ids outside its vocabulary of {vocabulary}")
        self.vocabulary = vocabulary
        self.tokenizer = tokenizer
        self.tokens = tokens.astype(np.uint16, copy=False)
        self.is_target = is_target
        self._opens = opens
        if not any(self._rows_by_stretch()):
            raise ModelError("the corpus has no targets")
        self._placed: dict[Device, Placed] = {}

    def _flags(self, first: int, end: int) -> tuple[Array, Array]:
        """Which of these tokens open a document, and which are a row's target."""
        part = slice(first, end)
        opens = self.tokens[part] == START_MARKER if self._opens is None else self._opens[part].copy()
        opens[0] |= first == 0
        return opens, (self.is_target[part] != 0) & ~opens

    def _rows_by_stretch(self) -> Iterator[int]:
        for first in range(0, len(self.tokens), STRETCH):
            yield int(np.count_nonzero(self._flags(first, first + STRETCH)[1]))

    @cached_property
    def _rows_before(self) -> list[int]:
        """For each stretch, and then for the corpus's end."""
        return list(accumulate(self._rows_by_stretch(), initial=0))

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        positions, lengths = np.empty(len(self), np.uint32), np.empty(len(self), np.uint8)

        def lay_out(stretch: int) -> None:
            # A document that opened before this lead gives its rows the greatest length, wherever it opened.
            lead = min(stretch * STRETCH, MAX_CONTEXT)
            first = stretch * STRETCH - lead
            opens, is_row = self._flags(first, first + lead + STRETCH)
            opens[0], is_row[:lead] = True, False
            starts, places = np.flatnonzero(opens), np.arange(len(opens), dtype=np.uint32)
            depths = places - np.repeat(places[starts], np.diff(starts, append=len(opens)))
            rows = slice(*self._rows_before[stretch : stretch + 2])
            positions[rows] = places[is_row] + np.uint32(first)
            lengths[rows] = np.minimum(depths, MAX_CONTEXT).astype(np.uint8)[is_row]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lay_out, range(len(self._rows_before) - 1)))
        return positions, lengths

    @property
    def positions(self) -> Array:
        """Where each row's target is."""
        return self._rows[0]

    @property
    def lengths(self) -> Array:
        """The tokens before each row's target in its document, up to `MAX_CONTEXT`."""
        return self._rows[1]

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[int]], targets: Sequence[int], vocabulary: int) -> Self:
        """Rows that stand alone, in which id 0 is a token like any other."""
        tokens = np.concatenate([[*row, target] for row, target in zip(rows, targets, strict=True)])
        is_target = np.zeros(len(tokens), bool)
        is_target[np.cumsum([len(row) + 1 for row in rows]) - 1] = True
        return cls(tokens, is_target, vocabulary, opens=np.roll(is_target, 1))

    def __len__(self) -> int:
        return self._rows_before[-1]

    def row(self, index: int) -> list[int]:
        end = int(self.positions[index])
        return [int(token) for token in self.tokens[end - int(self.lengths[index]) : end]]

    def on(self, device: Device, with_repeats: bool = False) -> Array:
        """The `Rows` struct of layout.cuh. The corpus is uploaded once, and stays while it lives."""
        if device not in self._placed:
            self._placed[device] = Placed(*map(device.share, (self.tokens, self.positions, self.lengths)))
        placed = self._placed[device]
        if with_repeats and placed.repeats is None:
            repeats = device.zeros(len(self.tokens))
            blocks = device.parallel_blocks(REPEATS)
            device.launch(REPEATS, blocks, tokens=placed.tokens, repeats=repeats, count=len(self.tokens))
            placed.repeats = repeats
        addresses = {name: buffer.address for name, buffer in vars(placed).items() if buffer}
        return LAYOUT.pack("Rows", count=len(self), **addresses)
