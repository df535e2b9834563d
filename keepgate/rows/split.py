"""What a dataset says of the rows of a panel or slice: their units, subsets and baselines' results."""

import json
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, groupby

from keepgate.sheet import format_1

Column = Sequence[int] | Sequence[float]
"""A value for each row, all whole or all floats."""
Columns = Mapping[str, Column]

UNIT, SUBSET = "unit", "subset"


@dataclass(frozen=True)
class SplitRows:
    rows: int
    units: Column | None = None
    """Which document or group each row is of; None if each row stands alone."""
    subsets: Columns = field(default_factory=dict)
    baselines: Mapping[str, Columns] = field(default_factory=dict)

    @classmethod
    def from_columns(cls, rows: int, columns: Columns) -> "SplitRows":
        """From a split's file, whose columns are `unit`, `subset/NAME` and `BASELINE/METRIC`."""
        owners: dict[str, dict[str, Column]] = {}
        for name, column in columns.items():
            if name != UNIT:
                owner, _, own_name = name.partition("/")
                owners.setdefault(owner, {})[own_name] = column
        return cls(rows, columns.get(UNIT), owners.pop(SUBSET, {}), owners)

    def size(self, subset: str = "") -> int:
        return int(self.total(self.subsets[subset])) if subset else self.rows

    def total(self, column: Column, subset: str = "") -> float:
        (total,) = self._totals(column, subset, [slice(0, self.rows)])
        return total

    def unit_sizes(self, subset: str = "") -> list[int]:
        """The rows of each unit; 0 for one with none in the subset."""
        return [int(size) for size in self.unit_totals(self.subsets[subset] if subset else b"\1" * self.rows)]

    def unit_totals(self, column: Column, subset: str = "") -> list[float]:
        if self.units is None:
            return list(map(operator.mul, column, self.subsets[subset]) if subset else column)
        spans, places = self._stretches
        totals = self._totals(column, subset, spans)
        if places[-1] + 1 == len(places):
            return totals
        by_unit: list[float] = [0] * (max(places) + 1)
        for place, total in zip(places, totals, strict=True):
            by_unit[place] += total
        return by_unit

    def _totals(self, column: Column, subset: str, spans: list[slice]) -> list[float]:
        """Exact for whole numbers, and for floats the nearest to each exact sum."""
        if not subset and (marks := as_marks(column)):
            return [marks.count(1, span.start, span.stop) for span in spans]
        parts: Iterable[Iterable[float]] = map(column.__getitem__, spans)
        if subset:
            parts = map(compress, parts, map(self.subsets[subset].__getitem__, spans))
        return list(map(math.fsum if isinstance(column[0], float) else sum, parts))

    @cached_property
    def _stretches(self) -> tuple[list[slice], list[int]]:
        """Each stretch of rows that are of one unit, and that unit's place. A table's group may have many."""
        spans, places, known = list[slice](), list[int](), dict[float, int]()
        for unit, rows in groupby(self.units or ()):
            start = spans[-1].stop if spans else 0
            spans.append(slice(start, start + len(list(rows))))
            places.append(known.setdefault(unit, len(known)))
        return spans, places


def as_marks(column: Column) -> bytes | None:
    """The column as a byte for each row, if every row is 0 or 1. Bytes are counted many times faster."""
    marks = as_bytes(column)
    return None if marks is None or marks.translate(None, b"\0\1") else marks


def as_bytes(column: Column) -> bytes | None:
    """The column if it has a byte for each row already, or else if every row is 0 or 1."""
    if isinstance(column, bytes | memoryview) and memoryview(column).format == "B":
        return bytes(column)
    return bytes(map(int, column)) if all(value in (0, 1) for value in column) else None


def marked(digits: str) -> bytes:
    """The column for a text of 0s and 1s."""
    return digits.encode().translate(bytes.maketrans(b"01", b"\0\1"))


def unpack_hits(hits: bytes, rows: int) -> bytes | None:
    """The column for a bit a row, the first row in the highest bit; None if they are of other rows."""
    if len(hits) != -(-rows // 8):
        return None
    return marked(f"{int.from_bytes(hits):0{8 * len(hits)}b}"[:rows])


def baseline_hits(text: str) -> dict[str, Columns]:
    """The results by row that a baselines file of format 1 spells out, with a 0 or 1 for each row."""
    tables = (pair for pair in json.loads(text).items() if pair[0] != "format")
    return {name: {format_1.TERMS.main: marked(table["hits"])} for name, table in tables if "hits" in table}
