"""Finding columns that are a weighted sum of nearby rows' labels, such as a rolling mean or a difference.

Each is fitted to the labels around its rows by least squares. A cell holds one of those labels if, given the
others, it tells that label far more closely than they alone do. A trend or a season does not pass for that.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array
from .matches import FEWEST_CHANGES

MOST_ROWS, FARTHEST, ROWS_FOR_EACH = 2048, 128, 10
# A column's work grows as the cube of the rows, so a wide table gets fewer.
MOST_WORK = 25 * MOST_ROWS**3
FEW_STEPS = 10
# A column is fitted by itself if other rows' labels leave at most this much of its moves unexplained.
UNEXPLAINED = 0.85
# What a label adds to its cell, as a multiple of the fit's error: enough to fit again, to prove a window,
# and to be one of a proven window's labels.
PROMISES, PROVES, COUNTS = 0.3, 2, 0.5
# Cells are wrong where one series ends and the next begins, so each further fit takes the best of the rows.
FITS, BEST_SHARE = 5, 0.75
# No error counts as less than this share of a column's spread. Below it, floats' own rounding would decide.
EXACT = 1e-4


def find_windows(columns: Array, labels: Array) -> Iterator[tuple[int, list[int]]]:
    """Each such column's place, and how many rows above are those whose labels it holds. NaN is missing."""
    size = min(len(labels), MOST_ROWS, round((MOST_WORK / len(columns)) ** (1 / 3)))
    labels, reach = labels[:size], min(FARTHEST, size // ROWS_FOR_EACH)
    fewest_steps = min(len(np.unique(labels)), FEW_STEPS)
    if not _is_lively(labels, fewest_steps):
        return
    cells, above = columns[:, reach : size - reach], columns[:, reach - 1 : size - reach - 1]
    moves = (cells > above) * 1.0 - (cells < above)
    around = _around(labels, reach)
    for place in _following_others(moves, labels, reach).tolist():
        rows = np.isfinite(cells[place])
        if rows.sum() < 2 * around.shape[1] or not _is_lively(cells[place, rows], fewest_steps):
            continue
        if offsets := _held(around[rows], cells[place, rows], reach):
            yield place, offsets


def _is_lively(values: Array, fewest_steps: int) -> bool:
    """Whether they change often, and by steps of many sizes. Those that a formula makes have few."""
    if np.count_nonzero(np.diff(values)) < FEWEST_CHANGES:
        return False
    return len(np.unique(np.diff(_standard(values)).round(6))) >= fewest_steps


def _around(labels: Array, reach: int) -> Array:
    """For each row that has them, the labels from `reach` rows above to as many below, and then a 1."""
    windows = sliding_window_view(_standard(labels), 2 * reach + 1)
    return np.column_stack([windows, np.ones(len(windows))])


def _following_others(moves: Array, labels: Array, reach: int) -> Array:
    """The columns whose rises and falls follow nearby labels, and not just those of the row's own label."""
    around = _around(np.searchsorted(np.sort(labels), labels) * 1.0, reach)
    own = np.column_stack([around[:, reach] - around[:, reach - 1], around[:, -1]])
    by_all, by_own = (
        (_fit(known, moves.T, slice(None))[1] ** 2).sum(axis=0) / (len(known) - known.shape[1])
        for known in (around, own)
    )
    return np.flatnonzero(by_all < UNEXPLAINED * by_own)


def _held(around: Array, cells: Array, reach: int) -> list[int]:
    """How many rows above are those whose labels these cells hold."""
    has_moved = np.diff(cells, prepend=cells[0]) != 0
    # A jump from one series to the next would bend the fit to itself, so the rows near one count for less.
    jumps = np.abs(np.diff(around[:, :-1])).max(axis=1)
    weights = 1 / np.maximum(jumps / max(np.median(jumps), EXACT), 1) ** 2
    around, cells, rows = around * weights[:, None], _standard(cells) * weights, np.ones(len(cells), bool)
    for _ in range(FITS):
        parts, errors = map(np.abs, _fit(around, cells, rows))
        error = max(EXACT, np.quantile(errors[has_moved], BEST_SHARE))
        parts[reach], rows = 0, errors <= error
        if parts.max() < PROMISES * error:
            break
    if parts.max() < PROVES * error or not _is_window(reach - np.flatnonzero(parts > parts.max() / 3), reach):
        return []
    return list((reach - np.flatnonzero(parts > COUNTS * error)).tolist())


def _is_window(offsets: Array, reach: int) -> bool:
    """A real one lies on one side of its row, or has no gap. Made-up patterns echo on both sides."""
    first, last = offsets.min(), offsets.max()
    return bool(first * last > 0 or (last - first == len(offsets) and last - first < reach))


def _fit(around: Array, cells: Array, rows: Array | slice) -> tuple[Array, Array]:
    """Fits these rows. Gives what each label adds to a cell beyond what the rest foretell, and all errors."""
    chosen = around[rows]
    inverse = np.linalg.inv(chosen.T @ chosen / len(chosen) + EXACT**3 * np.eye(around.shape[1]))
    weights = inverse @ (chosen.T @ cells[rows]) / len(chosen)
    return (weights.T / np.sqrt(inverse.diagonal())).T[:-1], cells - around @ weights


def _standard(values: Array) -> Array:
    values = values / np.abs(values).max()
    return np.asarray((values - values.mean()) / values.std())
