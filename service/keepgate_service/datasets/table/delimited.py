"""Reads CSV and TSV, as spreadsheets save them, into columns of text."""

import csv
import re
from collections.abc import Iterator
from itertools import batched, islice
from typing import Any

import pyarrow as pa
import pyarrow.csv

from keepgate.wording import brief

from ..inputs import Input
from ..recipe import DatasetError
from .header import Header
from .quotes import has_quoted_cells

BLOCK_BYTES, COLUMN_BLOCK_BYTES = 2**23, 2**12
BATCH_CELLS = 2**19


def tables(file: Input, encoding: str | None, header: Header) -> Iterator[pa.Table]:
    read = _padded_tables if header.is_padded else _arrow_tables
    for table in read(file, encoding, header, has_quoted_cells(file, encoding, header)):
        if table.num_rows:
            yield table.rename_columns(header.names)


def _arrow_tables(file: Input, encoding: str | None, header: Header, has_quotes: bool) -> Iterator[pa.Table]:
    names, faults = [str(place) for place in range(len(header.names))], []
    # Each block takes time for every column.
    block_bytes = max(BLOCK_BYTES, min(len(names) * COLUMN_BLOCK_BYTES, 4 * BLOCK_BYTES))

    def on_ragged(row: Any) -> str:
        if re.fullmatch(rf"[\s\x1a{header.delimiter}]*", row.text):
            return "skip"
        faults.append(_ragged(file, header, f"row {row.number}", row.actual_columns, row.text))
        return "error"

    try:
        reader = pyarrow.csv.open_csv(
            pa.OSFile(str(file.path)),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=block_bytes,
                skip_rows=header.lines,
                column_names=names,
                encoding=encoding or "utf8",
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.delimiter,
                quote_char='"' if has_quotes else False,
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        for batch in reader:
            yield pa.Table.from_batches([batch])
    except (pa.ArrowInvalid, UnicodeError) as error:
        if faults:
            raise faults[0] from None
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise file.undecodable(encoding) from None
        if "straddl" in str(error):
            raise DatasetError(f"{file.name} has a row of over {block_bytes:,} bytes") from None
        if not re.search("Empty CSV|Could not skip", str(error)):
            raise DatasetError(f"{file.name} cannot be read as a table ({brief(str(error))})") from None


def _padded_tables(file: Input, encoding: str | None, header: Header, has_quotes: bool) -> Iterator[pa.Table]:
    """Arrow would not see a quote that follows a space."""
    csv.field_size_limit(BLOCK_BYTES)
    with file.text(encoding, newline="") as text:
        reader = csv.reader(
            islice(text, header.lines, None),
            delimiter=header.delimiter,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE,
        )

        def rows() -> Iterator[list[str]]:
            for row in reader:
                if len(row) == len(header.names):
                    yield row
                elif "".join(row).strip():
                    where = f"line {header.lines + reader.line_num}"
                    raise _ragged(file, header, where, len(row), header.delimiter.join(row))

        try:
            for some in batched(rows(), max(BATCH_CELLS // len(header.names), 1)):
                columns = [pa.array(cells, pa.string()) for cells in zip(*some, strict=True)]
                yield pa.table(columns, header.names)
        except csv.Error as error:
            raise DatasetError(f"{file.name} line {header.lines + reader.line_num}: {error}") from None


def _ragged(file: Input, header: Header, where: str, fields: int, text: str) -> DatasetError:
    return DatasetError(
        f"{file.name} {where} has {fields} fields, and the header {len(header.names)}: {brief(text)}; "
        "mend or delete that row"
    )
