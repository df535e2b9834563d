"""Reading many columns of plain numbers at once. One by one, a wide table's time goes on the calls."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Flags
from .cells import LARGEST_WHOLE, REAL, SAMPLE_CELLS, WHOLE, has_leading_zero


def plain_numbers(columns: Sequence[pa.ChunkedArray], decimal: str) -> Sequence[pa.Array | None]:
    """Each column as `cells.typed` would give it, or None where that must be asked."""
    undecided = [None] * len(columns)
    if len(columns) < 2 or not len(columns[0]) or any(column.type != pa.string() for column in columns):
        return undecided
    text = pa.concat_arrays([chunk for column in columns for chunk in column.chunks])
    if (numbers := _numbers(text, decimal)) is None:
        return undecided
    cells = numbers.to_numpy(zero_copy_only=False).reshape(len(columns), -1)
    is_missing = np.isnan(cells)
    is_plain = ~(
        is_missing.all(axis=1) | (np.abs(cells) >= LARGEST_WHOLE).any(axis=1) | _has_code(text, cells.shape)
    )
    is_whole = ((np.floor(cells) == cells) | is_missing).all(axis=1)
    cells, mask = np.where(is_missing, 0, cells).ravel(), is_missing.ravel() if is_missing.any() else None
    with np.errstate(invalid="ignore"):
        # Adding zero turns -0.0 into 0.0.
        both = pa.array(cells + 0.0, REAL, mask), pa.array(cells.astype(np.int64), WHOLE, mask)
    rows = len(columns[0])
    return [
        both[int(whole)].slice(place * rows, rows) if plain else None
        for place, (plain, whole) in enumerate(zip(is_plain, is_whole, strict=True))
    ]


def _numbers(text: pa.Array, decimal: str) -> pa.Array | None:
    """A sample goes first, since a cast that fails on many cells is slow."""
    sample = text.take(np.linspace(0, len(text) - 1, 16 * SAMPLE_CELLS).astype(np.int64))
    kind = REAL if decimal == "." else WHOLE
    try:
        sample.cast(kind)
        return text.cast(kind).cast(REAL, safe=False)
    except pa.ArrowInvalid:
        return None


def _has_code(text: pa.Array, shape: tuple[int, ...]) -> Flags:
    """Which columns have a cell such as 007."""
    is_code = pc.and_not(has_leading_zero(text), pc.starts_with(text, "0.")).fill_null(False)
    return np.asarray(np.asarray(is_code).reshape(shape).any(axis=1))
