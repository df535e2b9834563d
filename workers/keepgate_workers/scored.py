"""A checkpoint with its results by row, which travel beside it as a file."""

from typing import Any

from pydantic import Field

from keepgate.protocol import Checkpoint
from keepgate.rows.columns import pack
from keepgate.rows.split import unpack_hits


class Scored(Checkpoint):
    columns: dict[str, Any] = Field({}, exclude=True)
    """By metric, an array or a list with one value for each row."""


def rows_file(point: Checkpoint, hits_of: str) -> bytes | None:
    """If there are columns, a command's plain `hits` join them, as the column `hits_of`."""
    if not (isinstance(point, Scored) and point.columns):
        return None
    rows = len(next(iter(point.columns.values())))
    hits = unpack_hits(point.hits, rows) if point.hits else None
    return pack(({hits_of: memoryview(hits)} if hits else {}) | point.columns)
