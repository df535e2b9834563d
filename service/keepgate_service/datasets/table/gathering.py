"""Reads every batch of a table once: gives its cells their types, hashes its rows, and puts it on disk."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keepgate.tables import IDENTIFIER
from keepgate.wording import brief, listed, nearest
from keepgate_service.threads import in_threads

from ..arrays import Hashes, bounds_of, joined
from ..recipe import DatasetError
from . import cells
from .columns import MADE_UP_NAME
from .formats import Batch
from .hashes import cell_hashes
from .plain_numbers import plain_numbers
from .rows import Rows

MOST_IDENTIFIERS = 3
BLOCK_CELLS = 2**16
TOTALS = re.compile(r"(?i)(grand )?totals?:?|sum:?")

Parts = Callable[[], Iterable[tuple[int, Batch]]]
"""Gives every batch from the beginning, with the number of the given split that it is of."""


@dataclass
class Gathered:
    rows: Rows
    counts: Counter[int]
    """Of each given split."""
    group: str | None
    hashes: Hashes
    """Of each row's inputs, but for those in `apart`."""
    apart: dict[str, Hashes]
    """Of the cells of the group's column, and of those that may only name a row."""
    unlabelled: int


@dataclass
class _Typed:
    part: int
    file: str
    size: int
    unlabelled: int
    hashes: Hashes
    apart: dict[str, Hashes] = field(default_factory=dict)
    kinds: dict[str, pa.DataType] = field(default_factory=dict)
    extra_bytes: int = 0
    last_word: str = ""
    decimal_classes: set[str] = field(default_factory=set)


def gather(
    parts: Parts,
    label: str,
    group: str | None,
    scratch: Path,
    texts: Set[str] = frozenset(),
    *,
    has_classes: bool = False,
) -> Gathered:
    """`texts` are the columns that are known to be text. `has_classes` is whether the user said so."""
    names: dict[str, str] = {}
    apart: list[str] = []

    def renamed() -> Iterator[tuple[int, int, Batch]]:
        """Files may write a name in different cases. The first spelling stands."""
        for number, (part, batch) in enumerate(parts()):
            given = batch.table.column_names
            is_clear = len({name.casefold() for name in given}) == len(given)
            spelled = [names.setdefault(name.casefold() if is_clear else name, name) for name in given]
            if not number:
                named = (name for name in spelled if IDENTIFIER.fullmatch(name))
                apart.extend([*spelled[:1], *named][:MOST_IDENTIFIERS])
            yield number, part, Batch(batch.file, batch.table.rename_columns(spelled), batch.decimal)

    def one(given: tuple[int, int, Batch]) -> _Typed:
        number, part, batch = given
        target = _find(label, batch.table.column_names)
        # A row of units or of notes has no label, and must not make its columns text.
        table, unlabelled = _labelled(batch.table, target)
        table, more = _labelled(_typed(replace(batch, table=table), target, texts), target)
        typed = _Typed(
            part, batch.file, table.num_rows, unlabelled + more, np.zeros(table.num_rows, np.uint64)
        )
        if has_classes and target and table[target].type == cells.REAL:
            typed.decimal_classes = _decimals_as_written(batch.table[target])
        _hash(typed, table, target, _find(group, table.column_names), apart)
        with pa.ipc.new_file(scratch / f"rows-{number}", table.schema) as writer:
            writer.write_table(table)
        return typed

    batches = list(in_threads(one, renamed()))
    columns = _columns(batches, label, group)
    schema = pa.schema((name, cells.widest(kinds)) for name, kinds in columns.items())
    # Some batches were read as numbers, or the like, and that lost how they were written.
    mixed = {f.name for f in schema if f.type == cells.TEXT and columns[f.name] - {f.type, pa.null()}}
    # As numbers, the classes 1.1 and 1.10 would be one.
    written = set[str]().union(*(batch.decimal_classes for batch in batches))
    if len({each.rstrip("0") for each in written}) < len(written):
        mixed.add(str(_find(label, columns)))
    if mixed:
        if mixed <= texts:
            raise DatasetError(f"the column {brief(min(mixed))} holds values of several kinds")
        del batches
        return gather(parts, label, group, scratch, mixed | texts, has_classes=has_classes)
    return _joined(batches, schema, scratch, label, group)


def _find(wanted: str | None, names: Iterable[str]) -> str | None:
    """The column with this name, in any case if that leaves no doubt."""
    if wanted is None:
        return None
    wanted = " ".join(wanted.split())
    matches = [name for name in names if name.casefold() == wanted.casefold()]
    return matches[0] if len(matches) == 1 else wanted if wanted in matches else None


def _typed(batch: Batch, label: str | None, texts: Set[str]) -> pa.Table:
    table, columns = _without_headers(batch.table, label), {}
    blocks = batched(table.columns, max(BLOCK_CELLS // max(table.num_rows, 1), 1))
    read = (pair for block in blocks for pair in zip(block, plain_numbers(block, batch.decimal), strict=True))
    for name, (column, numbers) in zip(table.column_names, read, strict=True):
        if numbers is not None and name not in texts:
            columns[name] = numbers
            continue
        try:
            columns[name] = cells.typed(column.combine_chunks(), batch.decimal, as_text=name in texts)
        except pa.ArrowException as error:
            raise DatasetError(f"{batch.file}: the column {brief(name)}: {str(error)[:200]}") from None
    return pa.table(columns)


def _without_headers(table: pa.Table, label: str | None) -> pa.Table:
    """Files that were joined end to end repeat their header, each perhaps after a byte order mark."""
    if not label or table.num_columns < 2 or not all(map(pa.types.is_string, table.schema.types)):
        return table

    def holds_its_name(name: str) -> pa.ChunkedArray:
        words = r"\s+".join(map(re.escape, name.split()))
        return pc.match_substring_regex(table[name], rf'(?i)^[\x{{feff}}"\s]*{words}["\s]*$').fill_null(False)

    if not pc.any(has_label := holds_its_name(label)).as_py():
        return table
    # The header lacks the names that were made up for columns, and those of a partition's constant ones.
    others = [
        holds_its_name(name)
        for name in table.column_names
        if name != label and not MADE_UP_NAME.fullmatch(name)
        if table.num_rows == 1 or pc.count_distinct(table[name], "all").as_py() > 1
    ]
    return table.filter(pc.invert(reduce(pc.and_, others, has_label))) if others else table


def _decimals_as_written(labels: pa.ChunkedArray) -> set[str]:
    if cells.plain_type(labels.type) != cells.TEXT or pa.types.is_decimal(labels.type):
        return set()
    written = pc.utf8_trim_whitespace(pc.unique(labels.cast(cells.TEXT)))
    return set(written.filter(pc.match_substring_regex(written, r"^\d+[.,]\d*[1-9]0*$")).to_pylist())


def _labelled(table: pa.Table, label: str | None) -> tuple[pa.Table, int]:
    """The rows that have a label, and how many others are not empty."""
    is_labelled = np.asarray(table[label].is_valid()) if label else np.zeros(table.num_rows, bool)
    if is_labelled.all():
        return table, 0
    is_filled = np.any(
        [np.asarray(column.is_valid()) for column in table.filter(~is_labelled).columns], axis=0
    )
    return table.filter(is_labelled), int(is_filled.sum())


def _hash(typed: _Typed, table: pa.Table, label: str | None, group: str | None, apart: list[str]) -> None:
    for name, chunked in zip(table.column_names, table.columns, strict=True):
        column = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
        typed.kinds[name] = column.type
        typed.extra_bytes += _extra_bytes(column)
        if name != label:
            hashes = cell_hashes(column, zlib.crc32(name.casefold().encode()))
            if name == group or (name in apart and column.type != cells.REAL):
                typed.apart[name] = hashes
            else:
                typed.hashes += hashes
    if table.num_rows and table.schema.types[0] == cells.TEXT:
        first = table.columns[0]
        if pc.sum(pc.equal(first, first[-1])).as_py() == 1:
            typed.last_word = first[-1].as_py()


def _extra_bytes(column: pa.Array) -> int:
    """Beyond eight for each cell."""
    if pa.types.is_large_list(column.type):
        return 8 * len(values := column.flatten()) + _extra_bytes(values)
    return pc.sum(pc.binary_length(column)).as_py() or 0 if column.type in (cells.TEXT, cells.BYTES) else 0


def _columns(batches: list[_Typed], label: str, group: str | None) -> dict[str, set[pa.DataType]]:
    """The types that each column took. Every file must have the same columns."""
    columns: dict[str, set[pa.DataType]] = defaultdict(set)
    by_file: dict[tuple[int, str], dict[str, None]] = defaultdict(dict)
    for batch in batches:
        by_file[batch.part, batch.file] |= dict.fromkeys(batch.kinds)
        for name, kind in batch.kinds.items():
            columns[name].add(kind)
    for (_, file), names in by_file.items():
        for wanted in filter(None, (label, group)):
            if not _find(wanted, names):
                raise DatasetError(f"{file} has no column {brief(wanted)}; {nearest(wanted, names)}")
    for (_, file), names in by_file.items():
        if lacking := [name for name in columns if name not in names]:
            raise DatasetError(f"{file} lacks {listed(lacking)}; every file must have the same columns")
    for file, word in {batch.file: batch.last_word for batch in batches if batch.size}.items():
        if TOTALS.fullmatch(word):
            raise DatasetError(f"{file} ends with a row of totals ({word}); delete that row")
    return columns


def _joined(
    batches: list[_Typed], schema: pa.Schema, scratch: Path, label: str, group: str | None
) -> Gathered:
    counts, unlabelled = Counter[int](), sum(batch.unlabelled for batch in batches)
    for batch in batches:
        counts[batch.part] += batch.size
    if unlabelled > counts.total():
        raise DatasetError(f"{unlabelled:,} of {unlabelled + counts.total():,} rows have no {brief(label)}")
    if not counts.total():
        raise DatasetError("the table has no rows")

    def load(number: int, names: list[str]) -> pa.Table:
        return pa.ipc.open_file(pa.memory_map(str(scratch / f"rows-{number}"))).read_all()

    row_bytes = 8 * len(schema) + sum(batch.extra_bytes for batch in batches) // counts.total()
    bounds = bounds_of(np.array([batch.size for batch in batches]))
    rows = Rows(schema, str(_find(label, schema.names)), bounds, load, row_bytes)
    apart = {
        name: joined([batch.apart.pop(name, np.zeros(batch.size, np.uint64)) for batch in batches], np.uint64)
        for name in dict.fromkeys(name for batch in batches for name in list(batch.apart))
    }
    hashes = joined((batch.hashes for batch in batches), np.uint64)
    return Gathered(rows, counts, _find(group, schema.names), hashes, apart, unlabelled)
