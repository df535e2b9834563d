"""Temporary files for what the verifier may need again, so that its memory does not grow with a ledger."""

import os
import pickle
import sqlite3
import tempfile
from collections import OrderedDict

from msgspec import Raw

from keepgate.ledger import Entry, read_entry

_OFFSET_BYTES = 8
_FIND = "SELECT value FROM shelf WHERE key = ?"


class Shelf[Value]:
    """A mapping that keeps its most recently used values in memory, where they may be changed in place."""

    def __init__(self, in_memory: int) -> None:
        self._in_memory = in_memory
        self._recent: OrderedDict[str, Value] = OrderedDict()
        self._file: sqlite3.Connection | None = None
        self.held: str | None = None
        """The key of a value that is being changed, which stays in memory however many others are used."""

    def get(self, key: str) -> Value | None:
        if key in self._recent:
            self._recent.move_to_end(key)
        elif self._file and (row := self._file.execute(_FIND, (key,)).fetchone()):
            self.put(key, pickle.loads(row[0]))
        return self._recent.get(key)

    def put(self, key: str, value: Value) -> None:
        self._recent[key] = value
        self._recent.move_to_end(key)
        if len(self._recent) <= self._in_memory:
            return
        if (oldest := next(each for each in self._recent if each != self.held)) != key:
            kept = self._recent.pop(oldest)
            if not self._file:
                # With no path, SQLite makes a private file and deletes it itself.
                self._file = sqlite3.connect("")
                self._file.execute("CREATE TABLE shelf (key TEXT PRIMARY KEY, value BLOB)")
            self._file.execute("REPLACE INTO shelf VALUES (?, ?)", (oldest, pickle.dumps(kept)))

    def close(self) -> None:
        if self._file:
            self._file.close()


class EarlierEntries:
    """Every line so far. They are many and never change, so appending them costs less than a shelf."""

    def __init__(self) -> None:
        self._lines, self._offsets = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0

    def add(self, line: bytes) -> None:
        self._offsets.write(self._size.to_bytes(_OFFSET_BYTES))
        self._size += self._lines.write(line + b"\n")

    def get(self, seq: int) -> Entry[Raw]:
        self._offsets.seek((seq - 1) * _OFFSET_BYTES)
        self._lines.seek(int.from_bytes(self._offsets.read(_OFFSET_BYTES)))
        line = self._lines.readline().rstrip()
        for file in self._lines, self._offsets:
            file.seek(0, os.SEEK_END)
        return read_entry(line)

    def close(self) -> None:
        self._lines.close()
        self._offsets.close()
