"""Everything that reaches the terminal goes through here, so that users' text stays text."""

import contextlib
import itertools
import os
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TextIO

import click

from keepgate.wording import printable, printable_lines

Json = dict[str, Any]
# Each column's title, and the key or function that gives its value from an item.
Columns = Mapping[str, str | Callable[[Json], object]]

COLOURS = {
    **dict.fromkeys(("confirmed KEEP", "FIT", "holds"), "green"),
    **dict.fromkeys(("negative", "NOT_FIT", "not_fit", "fails", "failed"), "red"),
    **dict.fromkeys(("blocked", "inconclusive", "diagnostic_stop", "unknown", "fault", "idle"), "yellow"),
    "provisional KEEP": "cyan",
}


def _room(stream: TextIO) -> int:
    """How long a line may be. A file or a pipe gets whole lines, for the programs that read them."""
    return (stream.isatty() and os.get_terminal_size(stream.fileno()).columns) or sys.maxsize


def wrapped(text: str, stream: TextIO, indent: int = 2) -> str:
    """Broken only between words, so that a token can be copied. The indent marks a line as carried on."""
    if len(text) <= (room := _room(stream)):
        return text
    return textwrap.fill(
        text, room, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )


def say(text: str = "", *, bold: bool = False) -> None:
    """One paragraph, whatever the text holds."""
    shown = wrapped(printable(text), sys.stdout)
    click.echo(click.style(shown, bold=True) if bold else shown)


def to_copy(line: str) -> None:
    """A command or a link, which a line break would spoil."""
    click.echo(f"  {printable(line)}")


def heading(text: str) -> None:
    say()
    say(text, bold=True)


def page(text: str) -> None:
    click.echo(printable_lines(text.rstrip("\n")))


def verbatim(content: bytes) -> None:
    """A file's content: exactly as it is for a file or a pipe, and made safe for a terminal."""
    if sys.stdout.isatty():
        page(content.decode(errors="backslashreplace").replace("\r\n", "\n"))
    else:
        click.echo(content, nl=False)


def markdown(text: str) -> None:
    """Laid out on a terminal, and left as it is for a file or a pipe."""
    if sys.stdout.isatty():
        from keepgate.cli.rendering import render

        render(printable_lines(text))
    else:
        page(text)


def note(text: str) -> None:
    """A line that is no part of the result."""
    click.echo(wrapped(printable(text), sys.stderr), err=True)


def tabulate(items: Iterable[Json], columns: Columns, empty: str = "") -> None:
    """Columns that are blank in every row are left out. Those that do not fit go under each row."""
    header = list(columns)
    body = [[_cell(get(item) if callable(get) else item[get]) for get in columns.values()] for item in items]
    if not body:
        if empty:
            say(empty)
        return
    filled = [place for place in range(len(header)) if any(row[place] for row in body)]
    widths = [max(_width(row[place]) for row in (header, *body)) for place in filled]
    room = _room(sys.stdout)
    fitting = max(1, sum(end - 2 <= room for end in itertools.accumulate(width + 2 for width in widths)))

    def aligned(row: Sequence[str]) -> str:
        cells = zip(filled[:fitting], widths, strict=False)
        return "  ".join(_coloured(row[at]) + " " * (width - _width(row[at])) for at, width in cells).rstrip()

    lines = [click.style(aligned(header), dim=True)]
    for row in body:
        lines.append(aligned(row))
        lines += (wrapped(f"  {header[at]}: {row[at]}", sys.stdout, 4) for at in filled[fitting:] if row[at])
    click.echo("\n".join(lines))


def fields(values: Mapping[str, object]) -> None:
    """A line for each value that is not blank."""
    cells = {label: cell for label, value in values.items() if (cell := _cell(value))}
    indent = max(map(len, cells)) + 2
    for label, cell in cells.items():
        click.echo(wrapped(label.ljust(indent) + _coloured(cell), sys.stdout, indent))


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(printable(str(each)) for each in value)
    return "" if value is None else printable(str(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def _coloured(cell: str) -> str:
    return click.style(cell, fg=COLOURS[cell]) if cell in COLOURS else cell


def figure(value: int | float | str | None) -> str | None:
    """A metric or a statistic, to six digits unless it is whole. A metric may be a number's text."""
    return None if value is None else str(value) if isinstance(value, int) else f"{float(value):.6g}"


def when(moment: str | None) -> str | None:
    """An ISO 8601 time from the service, to the minute."""
    return moment and f"{moment[:10]} {moment[11:16]} UTC"


def aside() -> contextlib.AbstractContextManager[object]:
    """Send what is printed to standard error, where prompts go and where it cannot spoil a JSON result."""
    return contextlib.redirect_stdout(sys.stderr)
