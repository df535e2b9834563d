"""Which columns a file has, and what they are called."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from keepgate.wording import brief

from ..inputs import Input
from ..recipe import DatasetError

MAX_COLUMNS = 20_000
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# What `named` calls a column that has no name.
MADE_UP_NAME = re.compile(r"index|column_\d+")
# What pandas calls the names of rows when it saves them.
UNNAMED_INDEX = re.compile(r"Unnamed: 0|__index_level_\d+__")
# A repeated header leaves its own first cell among the numbers.
ROW_NUMBER = r'^[\x{feff}"\s]*(-?\d+(\.0)?|Unnamed: 0)?["\s]*$'


def named(file: Input, tables: Iterable[pa.Table], label: str) -> Iterator[pa.Table]:
    """With tidy names. The unnamed index that pandas and R save is dropped if it only numbers the rows."""
    is_kept: dict[int, bool] = {}
    for table in map(_flat, tables):
        if table.num_columns > MAX_COLUMNS:
            raise DatasetError(f"{file.name} has {table.num_columns:,} columns, and may have {MAX_COLUMNS:,}")
        names = list(map(_tidy, table.column_names))
        columns: dict[str, pa.ChunkedArray] = {}
        for place, (name, column) in enumerate(zip(names, table.columns, strict=True)):
            if UNNAMED_INDEX.fullmatch(name) or not (name or place):
                word = _first_row_name(_of_labelled_rows(column, table, label))
                if is_kept.setdefault(place, word is not None):
                    is_taken = any(each.casefold() == "index" for each in (*names, *columns))
                    columns = {f"column_{place + 1}" if is_taken else "index": column} | columns
                elif word is not None:
                    raise DatasetError(
                        f"{file.name} has `{brief(word)}` among its row numbers; "
                        "delete that row if it holds totals, or else give the column a name"
                    )
            elif name in columns:
                raise DatasetError(f"{file.name} has two columns called {brief(name)}; rename one")
            elif name or column.null_count < len(column):
                columns[name or f"column_{place + 1}"] = column
        yield pa.table(columns)


def partition_of(folders: Iterable[str]) -> dict[str, str | None]:
    """The cells that a partitioned table keeps in the names of its folders, such as `site=A`."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder.lstrip("="))
    return {_tidy(name): None if value == NO_PARTITION else value for name, value in pairs}


def _flat(table: pa.Table) -> pa.Table:
    """A struct's fields become columns."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _of_labelled_rows(column: pa.ChunkedArray, table: pa.Table, label: str) -> pa.ChunkedArray:
    """A footnote has no label, and is left out later."""
    for name, labels in zip(table.column_names, table.columns, strict=True):
        if _tidy(name).casefold() == _tidy(label).casefold():
            return column.filter(labels.is_valid())
    return column


def _first_row_name(index: pa.ChunkedArray) -> str | None:
    """The first cell that is not a row number."""
    try:
        text = index.cast(pa.large_string())
    except pa.ArrowException:
        return str(index.type)
    names = text.filter(pc.invert(pc.match_substring_regex(text, ROW_NUMBER)))
    return str(names[0].as_py()) if len(names) else None
