"""A checkpoint's 256 cells as a 16 × 16 picture, on one scale for all runs."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select

from keepgate_service.context import Db
from keepgate_service.models import Checkpoint

SIDE = 16
# Where each shade ends, in multiples of an even share of the tokens.
SHADES = (0.5, 1.5, 3, 6, 12)
_SQUARES = [f"M{cell % SIDE} {cell // SIDE}h.86v.86h-.86z" for cell in range(SIDE * SIDE)]
_LATEST = (
    select(Checkpoint.step, Checkpoint.cell_counts)
    .where(Checkpoint.run == bindparam("run"))
    .order_by(Checkpoint.step.desc())
    .limit(1)
)


class CellMap(NamedTuple):
    step: int
    counts: Sequence[int]
    occupied: int
    paths: dict[int, str]
    """The SVG path of each shade's cells; shade 0 is the empty ones."""


def cell_map(step: int, counts: Sequence[int]) -> CellMap:
    limits = [0, *(shade * sum(counts) / len(counts) for shade in SHADES)]
    paths: dict[int, str] = defaultdict(str)
    for square, tokens in zip(_SQUARES, counts, strict=True):
        paths[bisect_left(limits, tokens)] += square
    return CellMap(step, counts, sum(map(bool, counts)), paths)


def latest_map(db: Db, run: int) -> CellMap | None:
    point = db.ask(_LATEST, run=run).first()
    return cell_map(point.step, point.cell_counts) if point and point.cell_counts else None
