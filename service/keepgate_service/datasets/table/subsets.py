"""A lab's own subsets of a table: a column, a comparison and a value, as in `age>=65` or `sex=F`."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keepgate.wording import brief, nearest

from ..arrays import Flags
from ..recipe import DatasetError
from .cells import REAL, TEXT

COMPARISONS = {
    "<=": pc.less_equal,
    ">=": pc.greater_equal,
    "!=": pc.not_equal,
    "==": pc.equal,
    "=": pc.equal,
    "<": pc.less,
    ">": pc.greater,
}
SELECTION = re.compile(rf"(.+?)({'|'.join(COMPARISONS)})(.+)")
NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"


def select(table: pa.Table, name: str, selection: str) -> Flags:
    """A row whose cell is missing is in no subset."""
    if not (parts := SELECTION.fullmatch(selection)):
        raise DatasetError(f"the subset {name} must compare a column with a value, like {name}='age>=65'")
    column, comparison, value = (part.strip() for part in parts.groups())
    if column not in table.column_names:
        advice = nearest(column, table.column_names)
        raise DatasetError(f"the subset {name}: there is no column {brief(column)}; {advice}")
    cells, compare = table[column], COMPARISONS[comparison]
    if cells.type in (pa.string(), TEXT) and comparison[0] in "<>" and re.fullmatch(NUMBER, value):
        cells = _numbers_in(cells, f"the subset {name}: the column {brief(column)}")
    is_decimal = pa.types.is_integer(cells.type) and not value.removeprefix("-").isdecimal()
    try:
        typed = pa.scalar(value.strip("'\"")).cast(REAL if is_decimal else cells.type)
        if cells.type == REAL:
            cells = _with_float32_as(typed, cells)
        return np.asarray(compare(cells, typed).fill_null(False), bool)
    except pa.ArrowException:
        raise DatasetError(f"the subset {name}: {brief(value)} is no value of {brief(column)}") from None


def _numbers_in(text: pa.ChunkedArray, what: str) -> pa.ChunkedArray:
    """A word such as `unknown` is missing, but `90+` could belong on either side."""
    is_number = pc.match_substring_regex(text, f"^{NUMBER}$")
    if len(strays := text.filter(pc.and_not(pc.match_substring_regex(text, r"\d"), is_number))):
        raise DatasetError(
            f"{what} has `{brief(strays[0].as_py())}`, which is no number; "
            "mend that cell, or put the value in quotes to compare as text"
        )
    return pc.if_else(is_number, text, None).cast(REAL)


def _with_float32_as(value: pa.Scalar, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A cell that was saved as the 32-bit float 0.1 holds 0.10000000149, and is to count as 0.1."""
    narrow = value.cast(pa.float32())
    if value.as_py().is_integer() or narrow.cast(TEXT).cast(REAL) != value:
        return cells
    return pc.if_else(pc.equal(cells, narrow.cast(REAL)), value, cells)
