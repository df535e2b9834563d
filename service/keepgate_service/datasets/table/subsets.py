"""A lab's own subsets of a table: a column, a comparison and a value, as in `age>=65` or `sex=F`."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keepgate.wording import brief, nearest

from ..arrays import Flags
from ..recipe import DatasetError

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


def select(table: pa.Table, name: str, selection: str) -> Flags:
    """A row whose cell is missing is in no subset."""
    if not (parts := SELECTION.fullmatch(selection)):
        raise DatasetError(f"the subset {name} must compare a column with a value, like {name}='age>=65'")
    column, comparison, value = (part.strip() for part in parts.groups())
    if column not in table.column_names:
        advice = nearest(column, table.column_names)
        raise DatasetError(f"the subset {name}: there is no column {brief(column)}; {advice}")
    cells = table[column]
    is_decimal = pa.types.is_integer(cells.type) and not value.removeprefix("-").isdecimal()
    try:
        typed = pa.scalar(value.strip("'\"")).cast(pa.float64() if is_decimal else cells.type)
        return np.asarray(COMPARISONS[comparison](cells, typed).fill_null(False), bool)
    except pa.ArrowException:
        raise DatasetError(f"the subset {name}: {brief(value)} is no value of {brief(column)}") from None
