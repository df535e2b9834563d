"""Reads any table's file a batch at a time, with its columns' names tidied."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from keepgate.wording import brief

from .. import json_records
from ..inputs import Input
from ..recipe import DatasetError, Recipe
from . import delimited
from .cells import LARGEST_WHOLE, REAL
from .columns import named
from .decimals import DecimalMark, with_mark
from .header import find_header

BATCH_BYTES, BATCH_RECORDS = 2**23, 2**12
COLUMN_BYTES, WIDE_BATCH_BYTES = 2**14, 2**26
LONG_WHOLE_NUMBER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,\]}]")


@dataclass(frozen=True)
class Batch:
    file: str
    table: pa.Table
    decimal: str = "."


def batches(file: Input, recipe: Recipe, column: str, partition: Mapping[str, str | None]) -> Iterator[Batch]:
    """`column` is one that the file must have. `partition` has cells that all its rows share."""
    marks, decimal = None, recipe.decimal or "."
    if file.is_parquet:
        tables = _parquet(file)
    elif file.suffix not in (".csv", ".tsv") and json_records.is_json(file, recipe.encoding):
        tables = _json(file, recipe.encoding, decimal)
    else:
        header = find_header(file, recipe.encoding, column)
        tables = delimited.tables(file, recipe.encoding, header)
        marks = None if recipe.decimal else DecimalMark(file.name, header.delimiter)
    for table in named(file, _long_enough(tables), column):
        mark = marks.of(table) if marks else decimal
        for name, value in partition.items():
            if name.casefold() not in map(str.casefold, table.column_names):
                cell = pa.scalar(value and with_mark(value, mark), pa.string())
                table = table.append_column(name, pa.repeat(cell, table.num_rows))
        yield Batch(file.name, table, mark)


def _long_enough(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """A batch takes time for each of its columns, however short. So a wide table's batches are joined."""
    held, size = list[pa.Table](), 0
    for table in tables:
        if held and not table.schema.equals(held[0].schema):
            yield pa.concat_tables(held)
            held, size = [], 0
        held.append(table)
        size += table.get_total_buffer_size()
        if size >= min(table.num_columns * COLUMN_BYTES, WIDE_BATCH_BYTES):
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def text_records(file: Input, recipe: Recipe, usual: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """The rows of a table that is to be read as text."""
    if not (file.is_parquet or recipe.field):
        raise DatasetError(
            f"{file.name} is a table; name the column to predict with --label, or one of text with --field"
        )
    if file.is_parquet:
        tables = _parquet(file, [recipe.field] if recipe.field else usual)
    else:
        header = find_header(file, recipe.encoding, str(recipe.field))
        tables = named(file, delimited.tables(file, recipe.encoding, header), str(recipe.field))
    rows = (row for table in tables for row in table.to_pylist())
    return ((f"{file.name} row {number}", row) for number, row in enumerate(rows, 1))


def _parquet(file: Input, wanted: Sequence[str] = ()) -> Iterator[pa.Table]:
    """Only the wanted columns, if it has any of them."""
    try:
        parquet = pq.ParquetFile(file.path, buffer_size=BATCH_BYTES, pre_buffer=False)
        facts, names = parquet.metadata, parquet.schema_arrow.names
        size = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
        row_bytes = max(size // max(facts.num_rows, 1), 8 * len(names), 1)
        columns = [name for name in names if name in wanted] or None
        for batch in parquet.iter_batches(
            max(BATCH_BYTES // row_bytes, 1), columns=columns, use_threads=False
        ):
            yield pa.Table.from_batches([batch])
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):
            raise
        raise DatasetError(f"{file.name} is not a whole Parquet file ({str(error)[:200]})") from None


def _json(file: Input, encoding: str | None, decimal: str) -> Iterator[pa.Table]:
    if encoding or json_records.is_array(file, encoding):
        for some in batched(json_records.records(file, encoding), BATCH_RECORDS):
            yield _from_records(some, decimal)
        return
    done = 0
    with file.path.open("rb") as content:
        while block := content.read(BATCH_BYTES) + content.readline():
            if (block := block.removeprefix(codecs.BOM_UTF8)).strip():
                yield _from_block(file, block, done, decimal)
            done += block.count(b"\n")


def _from_block(file: Input, block: bytes, lines_before: int, decimal: str) -> pa.Table:
    """Arrow is fast, but takes no mixed types, rounds huge whole numbers, and names no line when it fails."""
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
    try:
        table = pyarrow.json.read_json(pa.BufferReader(block), options)
        table.validate(full=True)
        if not (any(map(_has_huge_float, table.columns)) and LONG_WHOLE_NUMBER.search(block)):
            return table
    except pa.ArrowException:
        pass
    try:
        lines = [line.decode() for line in block.splitlines()]
    except UnicodeError:
        raise file.undecodable(None) from None
    places = (
        f"{file.name} line {number}" for number in range(lines_before + 1, lines_before + len(lines) + 1)
    )
    filled = ((where, line) for where, line in zip(places, lines, strict=True) if line.strip())
    return _from_records([(where, json_records.parse_line(line, where)) for where, line in filled], decimal)


def _has_huge_float(column: pa.ChunkedArray) -> bool:
    if pa.types.is_struct(column.type):
        return any(map(_has_huge_float, column.flatten()))
    if pa.types.is_list(column.type):
        return _has_huge_float(pc.list_flatten(column))
    return column.type == REAL and (pc.max(pc.abs(column)).as_py() or 0) >= LARGEST_WHOLE


def _from_records(records: Sequence[tuple[str, Any]], decimal: str) -> pa.Table:
    for where, record in records:
        if not isinstance(record, dict):
            raise DatasetError(f"{where} is not a JSON object, as a table's row must be")
    columns = {}
    try:
        for name in dict.fromkeys(name for _, record in records for name in record):
            values = [record.get(name) for _, record in records]
            if not any(isinstance(value, list | dict) for value in values):
                values = [
                    each if each is None or isinstance(each, str) else with_mark(json.dumps(each), decimal)
                    for each in values
                ]
            columns[name] = pa.array(values)
        return pa.table(columns)
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise DatasetError(
            f"from {records[0][0]} on, the values of {brief(name)} are not of one kind ({str(error)[:200]})"
        ) from None
