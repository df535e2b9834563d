"""Hiding the order of a sealed slice, and ids that follow it: in a sorted file, both tell the label."""

import hashlib
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keepgate.manifest import Manifest
from keepgate.tables import IDENTIFIER, Array, class_numbers, read_split

BEYOND_CHANCE = 4
"""In standard deviations."""
SERIAL_NAME = r"^\D+\d+$"
SPACES_IN_PROSE = 4
# So few values of a real input may differ and lie close together by chance.
FEW_VALUES = 20


def blind_chance(content: bytes | memoryview) -> np.random.RandomState:
    """The same on every worker, and not to be had from a file's digest.

    Unlike the newer generators, this one gives the same in every release of NumPy.
    """
    return np.random.RandomState(np.frombuffer(hashlib.sha512(content).digest(), "<u4"))


def blinded(manifest: Manifest, split: bytes | memoryview) -> tuple[pa.Table, Array]:
    """A table's rows as `predict` is to have them, and where each row of the split has gone."""
    rows, chance = read_split(split), blind_chance(split)
    labels = rows[manifest.label]
    truth = class_numbers(manifest.classes, labels) if manifest.classes else np.asarray(pc.rank(labels))
    columns = [
        _dealt_anew(column, chance) if _is_id(manifest, name, column, truth) else column
        for name, column in zip(rows.column_names, rows.columns, strict=True)
    ]
    order = chance.permutation(rows.num_rows)
    return pa.table(columns, rows.column_names).take(order), np.argsort(order)


def _is_id(manifest: Manifest, name: str, column: pa.ChunkedArray, truth: Array) -> bool:
    """What only names rows is of no use to an honest model. What may be a real input is tested."""
    is_whole, is_called_id = pa.types.is_integer(column.type), bool(IDENTIFIER.fullmatch(name))
    is_text = column.type in (pa.string(), pa.large_string())
    if name == manifest.label or not (is_whole or is_text) or column.null_count == len(column):
        return False
    if is_called_id and (name == manifest.group or name in manifest.identifiers):
        return True
    if name == manifest.group:
        if is_whole:
            # For a label that is a number, it may be the day of a trend.
            return bool(manifest.classes)
        if pc.all(pc.match_substring_regex(column, SERIAL_NAME)).as_py():
            return True
        is_prose = pc.mean(pc.count_substring(column, " ")).as_py() >= SPACES_IN_PROSE
        return bool(manifest.classes) and not is_prose and _may_tell(column, truth)
    if not (is_called_id or (manifest.classes and is_whole and not column.null_count)):
        return False
    if (count := pc.count_distinct(column).as_py()) < len(column) - column.null_count:
        return False
    span = count if count <= FEW_VALUES else 2 * count
    is_suspect = is_called_id or pc.max(column).as_py() - pc.min(column).as_py() < span
    return is_suspect and _may_tell(column, truth)


def _may_tell(ids: pa.ChunkedArray, truth: Array) -> bool:
    """Whether the label of one id says something of the next one's, or there are too few to rule that out."""
    _, firsts = np.unique(pc.rank(ids, tiebreaker="dense"), return_index=True)
    labels = truth[firsts] - truth[firsts].mean()

    def likeness(ordered: Array) -> float:
        return float(abs(ordered[1:] @ ordered[:-1]) * math.sqrt(len(ordered)))

    # Labels that are only half sorted must still pass the bar.
    bar = BEYOND_CHANCE * float(labels @ labels)
    return likeness(labels) > bar or likeness(np.sort(labels)) / 2 <= bar


def _dealt_anew(ids: pa.ChunkedArray, chance: np.random.RandomState) -> pa.ChunkedArray:
    """Rows that shared an id still do, and those with none still have none."""
    ranks = np.asarray(pc.rank(ids, tiebreaker="dense")) - 1
    _, firsts = np.unique(ranks, return_index=True)
    # Missing values rank last.
    present = len(firsts) - bool(ids.null_count)
    firsts[:present] = chance.permutation(firsts[:present])
    return ids.take(firsts[ranks])
