"""From a table's rows to its task, its units and the plan of its splits."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keepgate.manifest import Task
from keepgate.sheet.datasets import CLASSES, NUMBERS
from keepgate.tables import IDENTIFIER
from keepgate.wording import brief, listed, printable

from .. import lanes
from ..arrays import Hashes, Indices, bounds_of, count_distinct
from ..content.hashing import mix
from ..inputs import Inputs
from ..recipe import DEFAULT_ROWS, MAX_ROWS, DatasetError, Recipe
from ..source import Source, with_subsets
from . import cells, subsets
from .gathering import Gathered
from .hashes import cell_hashes
from .lags import find_lags
from .purging import purged

MAX_CLASSES, LONGEST_CLASS = 10_000, 200
# Whole numbers are classes unless there are more than this many, and they hardly repeat.
FEW_CLASSES, ROWS_PER_CLASS = 50, 10
# A column is no part of a row's content if the others tell one row in this many apart without it.
DISTINCT_SHARE = 4


def source_of(table: Gathered, inputs: Inputs, recipe: Recipe) -> Source:
    rows = table.rows
    if table.group == rows.label:
        raise DatasetError("--group names the label, so no split would share a class with training")
    if len(rows.schema) < 2:
        raise DatasetError(f"the table has no column but {brief(rows.label)}, so nothing to predict it from")
    labels = rows.column(rows.label)
    task, classes = _task(labels, rows.label, recipe.task)
    for name, selection in recipe.subsets.items():
        subsets.select(rows.schema.empty_table(), name, selection)
    counts = [table.counts[part] for part in range(len(inputs.parts))]
    hashes, identifiers = _contents(table, counts)
    duplicates = len(hashes) - count_distinct(hashes)
    keys = (_linked(hashes, table.apart[table.group]) if table.group else hashes).view(np.int64)
    table.apart.clear()
    facts: dict[str, Any] = {
        "unit": "group",
        "suffix": ".parquet",
        "terms": with_subsets(CLASSES if task == "classify" else NUMBERS, recipe),
        "label": rows.label,
        "task": task,
        "classes": classes,
        "group": table.group,
        "columns": [(each.name, cells.name_of(each.type)) for each in rows.schema if each.name != rows.label],
        "identifiers": identifiers,
    }
    left_out = Counter({f"rows with no {brief(rows.label)}": table.unlabelled})
    plan = lanes.given(counts, inputs) if inputs.splits else _by_hash(keys, table.group)
    plan = replace(plan, candidates=[_in_blind_order(items, keys, labels) for items in plan.candidates])
    if lags := find_lags(rows, labels, counts, table.group):
        most_rows = recipe.slice_rows or recipe.rows or (MAX_ROWS if inputs.splits else DEFAULT_ROWS)
        names = listed(lags, 8)
        plan, left_out[f"rows that hold a sealed row's label, in {names}"] = purged(
            plan, keys, lags, most_rows
        )
        facts["warnings"] = [f"other rows' labels are in {names}, so code could look up those of the panel"]
    return Source(rows, keys, plan, facts, "rows", duplicates=duplicates, left_out=left_out)


def _by_hash(keys: Indices, group: str | None) -> lanes.Plan:
    units = f"groups ({brief(group)}) that share no row" if group else "rows with different inputs"
    ones = np.broadcast_to(np.int64(1), keys.shape)
    return lanes.by_hash(np.arange(len(keys)), keys, ones, f"a dataset needs two or more {units}")


def _in_blind_order(items: Indices, keys: Indices, labels: pa.ChunkedArray) -> Indices:
    """Held-out rows by their keys, and shuffled within a unit, since files are often sorted by label.

    The shuffle's seed is a hash of the split's labels, which every build repeats and no lab can work out.
    """
    if count_distinct(keys[items]) < len(items):
        places = mix(np.arange(len(items), dtype=np.uint64))
        seed = mix(cell_hashes(labels.take(items).combine_chunks()) + places).sum()
        items = items[np.argsort(mix(places + seed))]
    return items[np.argsort(keys[items], kind="stable")]


def _task(labels: pa.ChunkedArray, name: str, asked: Task | None) -> tuple[Task, list[str]]:
    """The task, and its classes as text."""
    kind, name = labels.type, brief(name)
    if kind not in (cells.WHOLE, cells.REAL, cells.TEXT, cells.TRUTH):
        raise DatasetError(f"the label {name} must hold classes or numbers, not {cells.name_of(kind)}")
    if len(values := pc.unique(labels)) < 2:
        raise DatasetError(f"every row has the same {name}, so there is nothing to learn")
    are_many = len(values) > max(FEW_CLASSES, len(labels) // ROWS_PER_CLASS) or len(values) > MAX_CLASSES
    if kind == cells.TEXT and (asked == "regress" or (are_many and not asked)):
        strays = values.filter(pc.invert(pc.match_substring_regex(values, cells.NUMBER_LIKE)))
        if asked or 2 * len(strays) < len(values):
            stray = brief((strays or values)[0].as_py())
            raise DatasetError(f"the label {name} should hold numbers, but has `{stray}`; mend that cell")
    task = asked or ("regress" if kind == cells.REAL or (kind == cells.WHOLE and are_many) else "classify")
    if task == "regress":
        if kind == cells.TRUTH or not pc.all(pc.less(pc.abs(values.cast(cells.REAL, False)), 1e100)).as_py():
            raise DatasetError(f"the label {name} must hold finite numbers for --task regress")
        return task, []
    if len(values) > MAX_CLASSES:
        raise DatasetError(
            f"the label {name} has {len(values):,} different values, and there may be {MAX_CLASSES:,} classes"
        )
    classes = values.sort().cast(cells.TEXT).to_pylist()
    if odd := next((each for each in classes if len(each) > LONGEST_CLASS or printable(each) != each), None):
        raise DatasetError(f"the label {name} has `{brief(odd)}`; a class is one short line of text")
    truths = {each.casefold().removesuffix(".0") for each in classes}
    if truths <= {"true", "false", "1", "0"} and truths & {"true", "false"} and truths & {"1", "0"}:
        raise DatasetError(
            f"the label {name} has {listed(classes)}; write it as true and false, or as 1 and 0"
        )
    return task, classes


def _contents(table: Gathered, counts: list[int]) -> tuple[Hashes, list[str]]:
    """Each row's hash, and the columns left out of it: copies of a row may differ in their id or group."""
    cuts, schema = bounds_of(np.array(counts))[1:-1], table.rows.schema

    def is_identifier(name: str) -> bool:
        kind = schema.field(name).type
        is_named = bool(IDENTIFIER.fullmatch(name)) and kind == cells.TEXT
        is_unique = all(count_distinct(part) == len(part) for part in np.split(table.apart[name], cuts))
        return name == table.group or ((is_named or kind == cells.WHOLE) and is_unique)

    identifiers = [name for name in table.apart if is_identifier(name)]
    hashes = table.hashes
    for name in table.apart.keys() - identifiers:
        hashes += table.apart[name]
    while identifiers and count_distinct(hashes) * DISTINCT_SHARE < max(len(hashes), DISTINCT_SHARE + 1):
        hashes += table.apart[identifiers.pop()]
    return mix(hashes), identifiers


def _linked(rows: Hashes, groups: Hashes) -> Hashes:
    """One key for all rows that are linked by a group, by being copies, or by a chain of those."""
    # A row with no group stands alone.
    names, numbers = np.unique(np.where(groups == 0, rows, groups), return_inverse=True)
    order = np.argsort(rows)
    pairs = np.flatnonzero(rows[order[1:]] == rows[order[:-1]])
    left, right, roots = numbers[order[pairs]], numbers[order[pairs + 1]], np.arange(len(names))
    while (differ := roots[left] != roots[right]).any():
        left, right = roots[left[differ]], roots[right[differ]]
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return mix(names[roots])[numbers]
