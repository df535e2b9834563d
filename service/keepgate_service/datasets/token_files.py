"""Reads the UOR-R4 project's token files and their masks."""

import struct
from pathlib import Path

import numpy as np

from .documents import Split
from .recipe import MAX_VOCABULARY, START, DatasetError

MAGIC = b"UORT"
HEADER = struct.Struct("<4sIQI44s")


def is_token_file(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(HEADER.size)
    # Text may begin with the same four letters, but holds no NUL.
    return head.startswith(MAGIC) and b"\0" in head


def read_token_file(path: Path, mask: Path | None = None) -> tuple[Split, int]:
    """The documents, and the size of the vocabulary."""
    count, vocabulary = _header(path)
    tokens = np.fromfile(path, "<u2", offset=HEADER.size)
    if tokens.max() >= vocabulary:
        place = int(np.argmax(tokens >= vocabulary))
        raise DatasetError(
            f"{path.name}: token {place} has id {tokens[place]}, but the header's vocabulary is {vocabulary}"
        )
    if tokens[0] != START:
        raise DatasetError(f"{path.name} begins with id {tokens[0]}; a document must start with id 0")
    is_target = tokens != START
    if mask:
        flags = np.fromfile(mask, np.uint8)
        if len(flags) != count:
            raise DatasetError(
                f"{mask.name} has {len(flags)} bytes for the {count} tokens of {path.name}; "
                "give each file's mask, in the order of the files"
            )
        if flags.max() > 1:
            place = int(np.argmax(flags > 1))
            raise DatasetError(f"{mask.name}: byte {place} is {flags[place]}; a mask holds only 0 and 1")
        is_target &= flags.view(bool)
    if not is_target.any():
        raise DatasetError(f"{path.name} has no targets: every token is a start marker or masked")
    return Split(tokens, is_target), vocabulary


def _header(path: Path) -> tuple[int, int]:
    with path.open("rb") as file:
        head = file.read(HEADER.size)
    if len(head) < HEADER.size:
        raise DatasetError(f"{path.name} ends inside its {HEADER.size}-byte header; copy it again")
    magic, version, count, vocabulary, padding = HEADER.unpack(head)
    if magic != MAGIC or version != 1:
        raise DatasetError(f"{path.name} is not a little-endian UORT file of version 1 (it says {version})")
    if any(padding):
        raise DatasetError(f"{path.name}: the header's last {len(padding)} bytes must be zeros")
    if not 2 <= vocabulary <= MAX_VOCABULARY:
        raise DatasetError(f"{path.name}: a vocabulary of {vocabulary} is outside 2 to {MAX_VOCABULARY}")
    held = path.stat().st_size - HEADER.size
    if held != 2 * count:
        raise DatasetError(
            f"{path.name}: the header promises {count} tokens ({2 * count} bytes), but {held} bytes follow; "
            "copy it again"
        )
    if not count:
        raise DatasetError(f"{path.name} holds no tokens")
    return count, vocabulary
