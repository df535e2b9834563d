"""Checks the quotes of CSV and TSV. After a stray one, a reader joins rows into one cell and says nothing."""

import re
from itertools import accumulate, islice, takewhile

import pyarrow.compute as pc

from ..inputs import Input
from ..recipe import DatasetError
from .header import Header

BLOCK_CHARACTERS, LONGEST_CELL = 2**20, 2**25


def has_quoted_cells(file: Input, encoding: str | None, header: Header) -> bool:
    """False if it has no quotes, or is plain TSV: a row on each line, and quotes as mere text."""
    with file.path.open("rb") as content:
        if not any(b'"' in chunk for chunk in iter(lambda: content.read(BLOCK_CHARACTERS), b"")):
            return False
    may_be_plain = header.delimiter == "\t" and not header.is_quoted
    if not (first := _first_unclosed(file, encoding, header, may_span_lines=not may_be_plain)):
        return True
    unclosed = _first_unclosed(file, encoding, header, may_span_lines=True) if may_be_plain else first
    if may_be_plain and _has_a_row_on_each_line(file, encoding, header):
        if unclosed:
            return False
        raise DatasetError(
            f"{_line_at(file, encoding, first)} may begin a cell of several lines, or have a quote as plain "
            "text; save the table as CSV or Parquet"
        )
    if unclosed:
        raise DatasetError(
            f'{_line_at(file, encoding, unclosed)} has a quote (") that is never closed at the end of '
            'a cell; put that cell in quotes, and write each quote inside it twice ("")'
        )
    return True


def _first_unclosed(file: Input, encoding: str | None, header: Header, *, may_span_lines: bool) -> int | None:
    """How many characters precede the first cell that begins with a quote and does not end with one."""
    ends = rf"{header.delimiter}\r\n"
    space, padding = (" ", " *") if header.is_padded else ("", "")
    inside = '[^"]*' if may_span_lines else r'[^"\r\n]*'
    opened = f'{padding}"{inside}(?:""{inside})*'
    plain = f'{padding}(?:[^"{space}{ends}][^{ends}]*)?'
    cell = rf'(?:{opened}"[ \x1a]*|{plain})'
    with file.text(encoding, newline="") as text:
        done, rest = sum(len(text.readline()) for _ in range(header.lines)), ""
        while more := text.read(BLOCK_CHARACTERS + len(rest)) + text.readline(LONGEST_CELL):
            block, rest = rest + more, ""
            # Arrow is several times as fast as `re`, but cannot say where a match ends.
            if '"' in block and not pc.match_substring_regex(block, f"^(?:{cell}[{ends}])*{cell}$").as_py():
                rest = re.sub(f"^(?:{cell}[{ends}])*+", "", block, count=1)
            done += len(block) - len(rest)
            if rest and (len(rest) > LONGEST_CELL or not re.fullmatch(opened, rest)):
                break
    return done if rest else None


def _line_at(file: Input, encoding: str | None, characters: int) -> str:
    with file.text(encoding, newline="") as text:
        lines = sum(1 for _ in takewhile(lambda end: end <= characters, accumulate(map(len, text))))
    return f"{file.name} line {lines + 1}"


def _has_a_row_on_each_line(file: Input, encoding: str | None, header: Header) -> bool:
    with file.text(encoding) as text:
        rows = (line for line in islice(text, header.lines, None) if not line.isspace())
        return all(row.count(header.delimiter) == len(header.names) - 1 for row in rows)
