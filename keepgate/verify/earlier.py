"""The entries that have been replayed, kept in temporary files for the few that are needed again."""

import os
import tempfile
from typing import Any

from keepgate.ledger import Entry, read_entry

_OFFSET_BYTES = 8


class EarlierEntries:
    def __init__(self) -> None:
        self._lines, self._offsets = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0

    def add(self, line: bytes) -> None:
        self._offsets.write(self._size.to_bytes(_OFFSET_BYTES))
        self._size += self._lines.write(line + b"\n")

    def get(self, seq: int) -> Entry[dict[str, Any]]:
        self._offsets.seek((seq - 1) * _OFFSET_BYTES)
        self._lines.seek(int.from_bytes(self._offsets.read(_OFFSET_BYTES)))
        line = self._lines.readline().rstrip()
        for file in self._lines, self._offsets:
            file.seek(0, os.SEEK_END)
        return read_entry(line)

    def close(self) -> None:
        self._lines.close()
        self._offsets.close()
