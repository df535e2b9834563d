"""Documents laid end to end in flat arrays, so that millions of short ones need little memory."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from .recipe import FORMAT, START

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]


def fingerprint(document: bytes | memoryview) -> bytes:
    return hashlib.blake2b(document, digest_size=8).digest()


def first_seen(fingerprints: Indices) -> Indices:
    """The documents that are no copy of an earlier one, in order."""
    # `np.unique` would hold one more copy, and 100 MB of text can be 50 million documents.
    order = np.argsort(fingerprints, kind="stable")
    ordered, is_first = fingerprints[order], np.ones(len(order), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return np.sort(order[is_first])


class Texts:
    """Documents before they are tokenized."""

    def __init__(self, documents: Iterable[bytes]) -> None:
        self._data, self._bounds, prints = bytearray(), array("q", [0]), bytearray()
        for document in documents:
            self._data += document
            self._bounds.append(len(self._data))
            prints += fingerprint(document)
        self.fingerprints: Indices = np.frombuffer(prints, "<i8")

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self._bounds)

    def read(self, documents: Indices) -> Iterator[bytearray]:
        for index in documents.data:
            yield self._data[self._bounds[index] : self._bounds[index + 1]]


@dataclass(frozen=True)
class Split:
    """Tokenized documents. Each begins with the start marker, which occurs nowhere else."""

    tokens: NDArray[np.uint16]
    is_target: Flags

    @cached_property
    def bounds(self) -> Indices:
        return np.append(np.flatnonzero(self.tokens == START), len(self.tokens))

    @property
    def documents(self) -> int:
        return len(self.bounds) - 1

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(self.is_target))

    def fingerprints(self) -> Indices:
        data, bounds, prints = self.tokens.data, self.bounds.data, bytearray()
        for index in range(self.documents):
            prints += fingerprint(data[bounds[index] : bounds[index + 1]])
        return np.frombuffer(prints, "<i8")

    def only(self, wanted: Flags) -> Self:
        kept = np.repeat(wanted, np.diff(self.bounds))
        return type(self)(self.tokens[kept], self.is_target[kept])

    def gather(self, documents: Indices, rows: int) -> Self:
        """These documents in this order, up to and including target number `rows`."""
        tokens, targets = [self.tokens[:0]], [self.is_target[:0]]
        for index in documents:
            span = slice(self.bounds[index], self.bounds[index + 1])
            places = np.flatnonzero(self.is_target[span])
            end = places[rows - 1] + 1 if len(places) >= rows else None
            tokens.append(self.tokens[span][:end])
            targets.append(self.is_target[span][:end])
            rows -= len(places)
            if rows <= 0:
                break
        return type(self)(np.concatenate(tokens), np.concatenate(targets))

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(
            {"tokens": self.tokens, "is_target": self.is_target.view(np.uint8)}, {"format": str(FORMAT)}
        )
