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
        _dealt_anew(column, truth, chance) if _only_names_rows(manifest, name, column) else column
        for name, column in zip(rows.column_names, rows.columns, strict=True)
    ]
    order = chance.permutation(rows.num_rows)
    return pa.table(columns, rows.column_names).take(order), np.argsort(order)


def _only_names_rows(manifest: Manifest, name: str, column: pa.ChunkedArray) -> bool:
    """A number that is not called an id may be a real input, such as the day of a trend or a size."""
    is_whole, is_group = pa.types.is_integer(column.type), name == manifest.group
    if name == manifest.label or not (is_whole or column.type in (pa.string(), pa.large_string())):
        return False
    is_called_id = bool(IDENTIFIER.fullmatch(name))
    if not (is_called_id or (manifest.classes and (is_whole or is_group))):
        return False
    count = pc.count_distinct(column).as_py()
    if not count or (count < len(column) and not is_group):
        return False
    return is_called_id or not is_whole or bool(pc.max(column).as_py() - pc.min(column).as_py() < 2 * count)


def _dealt_anew(ids: pa.ChunkedArray, truth: Array, chance: np.random.RandomState) -> pa.ChunkedArray:
    """Only if the label of one id says something of the next one's. Rows that shared an id still do."""
    ranks = np.asarray(pc.rank(ids, tiebreaker="dense")) - 1
    _, firsts = np.unique(ranks, return_index=True)
    labels = truth[firsts] - truth[firsts].mean()
    is_telling = abs(labels[1:] @ labels[:-1]) * math.sqrt(len(labels)) > BEYOND_CHANCE * (labels @ labels)
    return ids.take(chance.permutation(firsts)[ranks]) if is_telling else ids
