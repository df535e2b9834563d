"""Checks the quotes of CSV and TSV. After a stray one, a reader joins rows into one cell and says nothing."""

import re
from itertools import islice

import pyarrow.compute as pc

from keepgate.wording import brief

from ..inputs import Input
from ..recipe import DatasetError
from .header import Header

BLOCK_CHARACTERS, LONGEST_CELL = 2**20, 2**25


def has_quoted_cells(file: Input, encoding: str | None, header: Header) -> bool:
    """False for plain TSV, in which a quote is a character like any other and each line is a row."""
    if header.delimiter == "\t" and not header.is_quoted:
        if not _first_fault(file, encoding, header, may_span_lines=False):
            return True
        if _has_a_row_on_each_line(file, encoding, header):
            return False
    if fault := _first_fault(file, encoding, header, may_span_lines=True):
        raise DatasetError(
            f'{file.name} {fault}; put that cell in quotes, and write each quote inside it twice ("")'
        )
    return True


def _first_fault(file: Input, encoding: str | None, header: Header, *, may_span_lines: bool) -> str | None:
    """A cell that begins with a quote must end with one."""
    ends, padding = rf"{header.delimiter}\n", " " * header.is_padded
    inside = '[^"]*' if may_span_lines else r'[^"\n]*'
    opened = f'{" *" * header.is_padded}"{inside}(?:""{inside})*'
    plain = f'{" *" * header.is_padded}(?:[^"{padding}{ends}][^{ends}]*)?'
    cell = rf'(?:{opened}"[ \x1a]*|{plain})[{ends}]'
    line, rest = header.lines + 1, ""
    with file.text(encoding) as text:
        for _ in range(header.lines):
            text.readline()
        while more := text.read(BLOCK_CHARACTERS + len(rest)) + text.readline(LONGEST_CELL):
            block, rest = rest + more.removesuffix("\n") + "\n", ""
            # Arrow is several times as fast as `re`, but cannot say where a match ends.
            if '"' in block and not pc.match_substring_regex(block, rf"^(?:{cell})*$").as_py():
                end = re.match(f"(?:{cell})*+", block).end()  # type: ignore[union-attr]
                block, rest = block[:end], block[end:]
            line += block.count("\n")
            if rest and (len(rest) > LONGEST_CELL or not re.fullmatch(opened, rest)):
                break
    start = brief(rest.partition("\n")[0])
    return f'line {line} has a quote (") that is never closed at the end of a cell: {start}' if rest else None


def _has_a_row_on_each_line(file: Input, encoding: str | None, header: Header) -> bool:
    with file.text(encoding) as text:
        rows = (line for line in islice(text, header.lines, None) if not line.isspace())
        return all(row.count(header.delimiter) == len(header.names) - 1 for row in rows)
