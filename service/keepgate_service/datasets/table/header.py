"""Finds the header of CSV or TSV, and with it the delimiter."""

import csv
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from keepgate.wording import brief, listed, nearest

from ..inputs import Input
from ..recipe import DatasetError

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES, LONGEST_LINE = 50, 2**23


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    lines: int
    """Up to its end, with any titles above it."""
    is_padded: bool
    """A space follows each delimiter."""
    is_quoted: bool


def find_header(file: Input, encoding: str | None, column: str) -> Header:
    """The first row that has this column. That, and the rows below it, tell the delimiter."""
    with file.text(encoding, newline="") as text:
        lines = list(islice(iter(lambda: text.readline(LONGEST_LINE), ""), HEADER_WITHIN_LINES))
    found, others = [], []
    for delimiter in DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                others.append(row)
                if len(row) > 1 and column.strip().casefold() in (name.strip().casefold() for name in row):
                    line = lines[reader.line_num - 1]
                    found.append(
                        Header(row, delimiter, reader.line_num, f"{delimiter} " in line, '"' in line)
                    )
                    break
        except csv.Error:
            continue
    if found:
        return max(found, key=lambda header: (_fit(header, lines), len(header.names)))
    if not (names := [name.strip() for name in max(others, key=len, default=[])]):
        raise DatasetError(f"{file.name} is empty")
    if len(names) == 1 and lines[0].strip().strip('"').casefold() == column.strip().casefold():
        return Header([column], ",", 1, is_padded=False, is_quoted=False)
    raise DatasetError(
        f"{file.name} has no column {brief(column)} in a row of names; {nearest(column, names)}"
        if len(names) > 1
        else f"{file.name} does not look like a table: it begins with {listed(names)}"
    )


def _fit(header: Header, lines: list[str]) -> int:
    """How many of the rows below it are as long as it is, less those that are not."""
    fit = 0
    with suppress(csv.Error):
        for row in csv.reader(lines[header.lines :], delimiter=header.delimiter, skipinitialspace=True):
            if row:
                fit += 1 if len(row) == len(header.names) else -1
    return fit
