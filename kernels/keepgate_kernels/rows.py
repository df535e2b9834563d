"""Token streams, and the rows that the kernels read from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.errors import ModelError
from keepgate_kernels.source import LAYOUT, Array, Source
from keepgate_kernels.trainers import PACKAGE

REPEATS = Source(PACKAGE / "repeats.cu")
START_MARKER = 0
MAX_CONTEXT = LAYOUT.constant("MAX_CONTEXT")
MAX_TOKENS = 2**31 - 1


@dataclass
class Placed:
    tokens: Buffer
    positions: Buffer
    lengths: Buffer
    repeats: Buffer | None = None


class Corpus:
    """Documents end to end, each opening with id 0. A row is a target and its past in the document."""

    def __init__(self, tokens: Array, is_target: Array, vocabulary: int, opens: Array | None = None) -> None:
        """`opens` marks where documents begin, if that is not at each id 0."""
        if tokens.shape != is_target.shape or tokens.ndim != 1 or len(tokens) > MAX_TOKENS:
            raise ModelError(f"a corpus is up to {MAX_TOKENS} token ids, and a target flag for each")
        if len(tokens) and not 0 <= tokens.min() <= tokens.max() < vocabulary:
            raise ModelError(f"the corpus has token ids outside its vocabulary of {vocabulary}")
        self.vocabulary = vocabulary
        self.tokens = tokens.astype(np.uint16, copy=False)
        places = np.arange(len(tokens), dtype=np.uint32)
        depth = places - np.maximum.accumulate(places * (tokens == START_MARKER if opens is None else opens))
        is_row = (is_target != 0) & (depth > 0)
        self.positions: Array = places[is_row]
        self.lengths: Array = np.minimum(depth[is_row], MAX_CONTEXT).astype(np.uint8)
        if not len(self):
            raise ModelError("the corpus has no targets")
        self._placed: dict[Device, Placed] = {}

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[int]], targets: Sequence[int], vocabulary: int) -> Self:
        """Rows that stand alone, in which id 0 is a token like any other."""
        tokens = np.concatenate([[*row, target] for row, target in zip(rows, targets, strict=True)])
        is_target = np.zeros(len(tokens), bool)
        is_target[np.cumsum([len(row) + 1 for row in rows]) - 1] = True
        return cls(tokens, is_target, vocabulary, opens=np.roll(is_target, 1))

    def __len__(self) -> int:
        return len(self.positions)

    def row(self, index: int) -> list[int]:
        end = int(self.positions[index])
        return [int(token) for token in self.tokens[end - int(self.lengths[index]) : end]]

    def on(self, device: Device, with_repeats: bool = False) -> Array:
        """The `Rows` struct of layout.cuh. The corpus is uploaded once, and stays while it lives."""
        if device not in self._placed:
            self._placed[device] = Placed(*map(device.upload, (self.tokens, self.positions, self.lengths)))
        placed = self._placed[device]
        if with_repeats and placed.repeats is None:
            repeats = device.zeros(len(self.tokens))
            blocks = device.parallel_blocks(REPEATS)
            device.launch(REPEATS, blocks, tokens=placed.tokens, repeats=repeats, count=len(self.tokens))
            placed.repeats = repeats
        addresses = {name: buffer.address for name, buffer in vars(placed).items() if buffer}
        return LAYOUT.pack("Rows", count=len(self), **addresses)
