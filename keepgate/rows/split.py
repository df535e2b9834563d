"""What a dataset says of the rows of a panel or slice: their units, subsets and baselines' results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, groupby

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
        return int(sum(self.subsets[subset])) if subset else self.rows

    def total(self, column: Column, subset: str = "") -> float:
        return _total(column, compress(column, self.subsets[subset]) if subset else column)

    def unit_sizes(self, subset: str = "") -> list[int]:
        """The rows of each unit; 0 for one with none in the subset."""
        if subset:
            return [int(size) for size in self.unit_totals(self.subsets[subset])]
        if self.units is None:
            return [1] * self.rows
        return [sum(span.stop - span.start for span in spans) for spans in self._spans]

    def unit_totals(self, column: Column, subset: str = "") -> list[float]:
        mask = self.subsets[subset] if subset else None
        if self.units is None:
            return list(column) if mask is None else [v * m for v, m in zip(column, mask, strict=True)]

        def part(span: slice) -> float:
            return _total(column, column[span] if mask is None else compress(column[span], mask[span]))

        return [part(spans[0]) if len(spans) == 1 else sum(map(part, spans)) for spans in self._spans]

    @cached_property
    def _spans(self) -> list[list[slice]]:
        """Where each unit's rows lie. A document is one stretch of rows; a table's group may be many."""
        spans: dict[float, list[slice]] = {}
        start = 0
        for unit, rows in groupby(self.units or ()):
            stop = start + len(list(rows))
            spans.setdefault(unit, []).append(slice(start, stop))
            start = stop
        return list(spans.values())


def marked(digits: str) -> bytes:
    """The column for a text of 0s and 1s."""
    return digits.encode().translate(bytes.maketrans(b"01", b"\0\1"))


def unpack_hits(hits: bytes, rows: int) -> bytes | None:
    """The column for a bit a row, the first row in the highest bit; None if they are of other rows."""
    if len(hits) != -(-rows // 8):
        return None
    return marked(f"{int.from_bytes(hits):0{8 * len(hits)}b}"[:rows])


def _total(column: Column, values: Iterable[float]) -> float:
    """Exact for whole numbers, and the float nearest to the exact sum for floats."""
    return math.fsum(values) if isinstance(column[0], float) else sum(values)
