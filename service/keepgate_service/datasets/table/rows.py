"""A table's rows on disk, read a batch at a time: scratch files of all that was read, or a stored split."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keepgate.tables import GROUP_BYTES, open_split, split_writer
from keepgate_service.threads import in_threads

from ..arrays import Indices, bounds_of
from ..content.chunks import LETTERS, Chunk, View, letters
from . import cells
from .hashes import buffers_of, cell_hashes, is_text

COLUMNS, VALUES = "columns", "values"
"""The views of a row: its cells in a given order, and its cells in no order."""
# A shorter cell is a category or a name, which would match a line of text by chance.
SHORTEST_PROSE = 24


@dataclass
class Rows:
    schema: pa.Schema
    label: str
    bounds: Indices
    """Of the batches."""
    load: Callable[[int, list[str]], pa.Table]
    """Gives those columns of a batch that it has."""
    row_bytes: int = 0

    @classmethod
    def of_split(cls, path: Path, label: str) -> Self:
        file = open_split(path)
        facts = file.metadata
        sizes = [facts.row_group(group).num_rows for group in range(facts.num_row_groups)]
        schema = pa.schema((field.name, cells.plain_type(field.type)) for field in file.schema_arrow)

        def load(group: int, names: list[str]) -> pa.Table:
            return open_split(path, facts).read_row_group(group, names, use_threads=False)

        return cls(schema, label, bounds_of(np.array(sizes)), load)

    @property
    def rows(self) -> Indices:
        return np.broadcast_to(np.int64(1), (int(self.bounds[-1]),))

    def batch(self, number: int, names: list[str]) -> pa.Table:
        table, size = self.load(number, names), self.bounds[number + 1] - self.bounds[number]
        if table.schema.equals(self.schema):
            return table if names == self.schema.names else table.select(names)
        have = {name for name in table.column_names if table[name].null_count < size}
        kinds = (self.schema.field(name).type for name in names)
        columns = [
            table[name].cast(kind, safe=False) if name in have else pa.nulls(size, kind)
            for name, kind in zip(names, kinds, strict=True)
        ]
        return pa.table(columns, names)

    def column(self, name: str) -> pa.ChunkedArray:
        return pa.concat_tables(self.batch(number, [name]) for number in range(len(self.bounds) - 1))[name]

    def gathered[Made](
        self, items: Indices, names: list[str], work: Callable[[Indices, pa.Table], Made]
    ) -> Iterator[Made]:
        """Work on these rows in the order in which they lie, given their places among `items`."""
        order = None if _ascends(items) else np.argsort(items)
        cuts = np.searchsorted(items, self.bounds, sorter=order)

        def one(number: int) -> Made:
            places = np.arange(cuts[number], cuts[number + 1])
            places = places if order is None else order[places]
            table = self.batch(number, names)
            is_all = len(places) == table.num_rows
            return work(places, table if is_all else table.take(items[places] - self.bounds[number]))

        return in_threads(one, np.flatnonzero(np.diff(cuts)).tolist())

    def content(self, view: View, items: Indices) -> Iterator[Chunk]:
        if view == LETTERS:
            inputs = (field for field in self.schema if field.name != self.label)
            names = [field.name for field in inputs if field.type in (cells.TEXT, cells.BYTES)]
            return self.gathered(items, names, _prose)

        def hashed(places: Indices, table: pa.Table) -> Chunk:
            hashes = np.zeros(len(places), np.uint64)
            for place, column in enumerate(table.columns):
                hashes += cell_hashes(column.combine_chunks(), place if view.name == COLUMNS else 0)
            return Chunk(places, hashes)

        return self.gathered(items, list(view.columns), hashed)

    def write(self, items: Indices, most_rows: int | None, path: Path) -> int:
        """As Parquet. No rows are cut, since a group stays whole."""
        tables: Iterable[pa.Table] = self.gathered(items, self.schema.names, lambda _, table: table)
        if not _ascends(items):
            tables = [pa.concat_tables(tables).take(np.argsort(np.argsort(items)))]
        # The bytes must follow from the rows alone, not from the batches that they came in.
        size, pending = max(GROUP_BYTES // self.row_bytes, 1), pa.Table.from_batches([], self.schema)
        with split_writer(path, self.schema) as writer:
            for table in tables:
                pending = pa.concat_tables([pending, table])
                while pending.num_rows >= size:
                    writer.write_table(pending[:size].combine_chunks(), size)
                    pending = pending[size:]
            if pending.num_rows:
                writer.write_table(pending.combine_chunks(), size)
        return len(items)


def _ascends(items: Indices) -> bool:
    return bool((items[1:] > items[:-1]).all())


def _prose(places: Indices, table: pa.Table) -> Chunk:
    """The rows that hold some text, with each cell of it as a line."""
    lines = []
    for column in (each.combine_chunks() for each in table.columns):
        is_prose = np.asarray(pc.binary_length(column).fill_null(0)) >= SHORTEST_PROSE
        if column.type == cells.BYTES:
            is_prose &= is_text(column)
        lines.append(pc.if_else(is_prose, column.cast(cells.BYTES), pa.scalar(b"", cells.BYTES)))
    text = pc.binary_join_element_wise(*lines, pa.scalar(b"\n", cells.BYTES))
    has_prose = np.asarray(pc.binary_length(text)) >= len(lines)
    return Chunk.of(places[has_prose], letters(*buffers_of(text.filter(has_prose))))
