"""Documents before they are tokenized, laid end to end in a scratch file."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..arrays import Indices


class Texts:
    def __init__(self, path: Path) -> None:
        self._path, self._bounds, self._keys = path, array("q", [0]), bytearray()

    def add(self, documents: Iterable[bytes]) -> int:
        """Gives how many there were."""
        before = len(self._bounds)
        with self._path.open("ab") as file:
            for document in documents:
                self._bounds.append(self._bounds[-1] + file.write(document))
                # Another hash would move every text's splits.
                self._keys += hashlib.blake2b(document, digest_size=8).digest()
        return len(self._bounds) - before

    @property
    def keys(self) -> Indices:
        return np.frombuffer(self._keys, "<i8")

    @property
    def sizes(self) -> Indices:
        return np.diff(self._bounds)

    def read(self, documents: Indices) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            for index in documents.data:
                file.seek(start := self._bounds[index])
                yield file.read(self._bounds[index + 1] - start)
