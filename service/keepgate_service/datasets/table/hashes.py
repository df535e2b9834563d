"""Hashes of cells that are the same however a value was stored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array, Flags, Hashes, Indices, bounds_of, ranks
from ..content.chunks import letters
from ..content.hashing import ODD, hash_spans, mix, words_at
from .cells import BYTES, REAL, TEXT, WHOLE


def cell_hashes(column: pa.Array, salt: int = 0) -> Hashes:
    """To be summed over a row. The salt tells one column from another, and a missing cell gives 0."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.uint64)
    hashes = mix(_values(column) + np.uint64((salt + 1) * int(ODD) % 2**64))
    return hashes * np.asarray(column.is_valid()) if column.null_count else hashes


def buffers_of(column: pa.Array) -> tuple[Array, Indices]:
    """The bytes of a column of text or bytes, and each cell's bounds in them."""
    column = column.cast(BYTES).fill_null(b"")
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets, np.int64)[column.offset : column.offset + len(column) + 1]
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def is_text(column: pa.Array) -> Flags:
    """Which cells of bytes, such as the files of a folder, are text."""

    def reads(cell: bytes | None) -> bool:
        try:
            return bool(cell and b"\0" not in cell and cell.decode())
        except UnicodeDecodeError:
            return False

    return np.array([reads(cell) for cell in column.to_pylist()], bool)


def _filled(numbers: pa.Array) -> Array:
    return np.asarray((numbers.fill_null(0) if numbers.null_count else numbers).to_numpy())


def _values(column: pa.Array) -> Hashes:
    kind = column.type
    if pa.types.is_large_list(kind):
        sizes = np.asarray(pc.list_value_length(column).fill_null(0))
        placed = mix(cell_hashes(column.flatten()) + ranks(sizes).view(np.uint64))
        return np.asarray(np.diff(np.append(np.uint64(0), np.cumsum(placed))[bounds_of(sizes)]))
    if kind == TEXT:
        stream = letters(*buffers_of(column))
        return hash_spans(stream.words, stream.bounds[:-1], stream.bounds[1:])
    if kind == BYTES:
        data, bounds = buffers_of(column)
        hashes, readable = hash_spans(words_at(data), bounds[:-1], bounds[1:]), is_text(column)
        hashes[readable] = _values(column.filter(readable).cast(TEXT))
        return hashes
    if kind != REAL:
        return _filled(column if kind == WHOLE else column.cast(WHOLE)).view(np.uint64)
    # A whole number hashes as it would in a column of integers. Any other hashes as a 32-bit float, which
    # is all that is left of it after some formats.
    numbers = _filled(column)
    with np.errstate(over="ignore", invalid="ignore"):
        whole = numbers.astype(np.int64)
        rounded = numbers.astype(np.float32).view(np.uint32) + np.int64(2**62)
    return np.where(whole == numbers, whole, rounded).view(np.uint64)
