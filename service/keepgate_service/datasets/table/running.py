"""Finding columns that run along the labels: their total so far, or the greatest or least in a window."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array, Flags
from .matches import FEWEST_CHANGES, is_proof
from .windows import FARTHEST, ROWS_FOR_EACH

# A running total takes in the label of its own row, or of one this near.
TOTAL_OFFSETS = range(-2, 3)
# A total's rounding may be this share of the labels' usual step.
ROUNDING = 0.01


def find_totals(columns: Array, labels: Array) -> Iterator[int]:
    """The places of the columns that rise or fall by a label from each row to the next. NaN is missing."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(columns)
    for offset in TOTAL_OFFSETS:
        added = np.roll(labels, offset)[1:]
        # Any column rises by 0 now and then, and a count of rows by 1, so it must follow the label's changes.
        is_change = added != np.roll(added, 1)
        if (is_telling := is_change & (added != 0)).sum() < FEWEST_CHANGES:
            continue
        slack = ROUNDING * np.median(np.abs(np.diff(added)[is_change[1:]]))
        for sign in 1, -1:
            is_match = np.abs(steps - sign * added) <= slack
            for place in np.flatnonzero(is_match.mean(axis=1) > 0.5).tolist():
                is_known, has_moved = np.isfinite(steps[place]), np.abs(steps[place]) > slack
                if _holds(is_match[place], added, is_known, is_change, is_telling, has_moved):
                    yield place


def find_extremes(columns: Array, labels: Array) -> Iterator[tuple[int, list[int]]]:
    """As `find_windows`, for a window that begins at its row or next to it."""
    reach = min(FARTHEST, len(labels) // ROWS_FOR_EACH)
    for side, sign in product((1, -1), repeat=2):
        # The least is the greatest of the negatives, and a window below is one above in the reversed table.
        cells, signed = sign * columns[:, ::side], sign * labels[::side]
        # No cell may be less than the label above it, among those that could be.
        short, could = (cells[:, 1:] < signed[:-1]).sum(axis=1), (cells < signed.max()).sum(axis=1)
        is_likely = short < 0.1 * np.minimum(could, np.sum(signed > signed.min()))
        # And a cell rises only to a label that has just come in.
        now, has_risen = cells[:, 1:], cells[:, 1:] > cells[:, :-1]
        is_new = (now == signed[1:]) | (now == signed[:-1])
        is_likely &= 2 * (has_risen & is_new).sum(axis=1) > has_risen.sum(axis=1)
        for place in np.flatnonzero(is_likely).tolist():
            if offsets := _greatest_of(cells[place], signed, reach):
                yield place, [side * offset for offset in offsets if offset]


def _greatest_of(cells: Array, labels: Array, reach: int) -> range | None:
    """How many rows above are those of whose labels each cell is the greatest."""
    cells, above = cells[reach:], sliding_window_view(labels, reach + 1)[:, ::-1]
    is_known = np.isfinite(cells)
    is_change = is_known & np.roll(is_known, 1) & (cells != np.roll(cells, 1))
    if is_change.sum() < FEWEST_CHANGES:
        return None
    for first in 0, 1:
        greatest = np.maximum.accumulate(above[:, first:], axis=1)
        last = int((greatest == cells[:, None]).sum(axis=0).argmax())
        best = greatest[:, last]
        # Where the labels only rise, or only fall, the greatest is always at one end.
        is_window = all(np.sum(best != above[:, end]) >= FEWEST_CHANGES for end in (first, first + last))
        if is_window and _holds(cells == best, best, is_known, is_change):
            return range(first, first + last + 1)
    return None


def _holds(is_match: Flags, values: Array, is_known: Flags, *kinds: Flags) -> bool:
    """Whether the cells match, in all known rows and in each of these kinds of row."""
    groups = [rows for rows in (is_known, *(is_known & kind for kind in kinds)) if rows.any()]
    return is_proof(min(is_match[rows].mean() for rows in groups), values[is_match])
