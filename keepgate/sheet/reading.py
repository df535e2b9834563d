"""From a sheet's file to its text. The client uses this too, so it imports no parser."""

import json
from pathlib import Path

from keepgate.errors import KeepgateError
from keepgate.sheet.limits import MAX_SHEET_BYTES

SHEET_SUFFIXES = (".yaml", ".yml", ".json")


class NotText(KeepgateError):
    def __init__(self, file: str, line: int, message: str, suggestion: str) -> None:
        super().__init__(f"{file}:{line}: {message}; {suggestion}")
        self.line, self.message, self.suggestion = line, message, suggestion


def read_head(file: Path) -> bytes:
    """All of a sheet's file, or enough of it to see that it is too long."""
    with file.open("rb") as source:
        return source.read(MAX_SHEET_BYTES + 1)


def text_of(data: bytes, file: str) -> str:
    """YAML and JSON allow the same encodings, so the standard library's JSON decoding serves both."""
    if len(data) > MAX_SHEET_BYTES:
        size = f"{MAX_SHEET_BYTES // 1024} KiB"
        raise NotText(file, 1, f"the sheet is larger than {size}", "split it into several")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise NotText(file, line, "this is not UTF-8 text", "save it as UTF-8") from None
