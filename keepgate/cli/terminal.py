"""Everything that reaches the terminal goes through here, so that users' text stays text."""

import contextlib
import re
import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import click

Json = dict[str, Any]
# Each column's title, and the key or function that gives its value from an item.
Columns = Mapping[str, str | Callable[[Json], object]]

# Control characters, line separators, marks that reorder what is shown, and halves of a surrogate pair.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
COLOURS = {
    **dict.fromkeys(("KEEP", "FIT", "holds"), "green"),
    **dict.fromkeys(("negative", "NOT_FIT", "not_fit", "fails", "failed"), "red"),
    **dict.fromkeys(("blocked", "inconclusive", "diagnostic_stop", "unknown", "fault", "idle"), "yellow"),
}


def safe(value: object) -> str:
    """On one line, with whatever a terminal would act on spelled out."""
    return UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def safe_lines(text: str) -> str:
    return "\n".join(safe(line.expandtabs()) for line in text.split("\n"))


def say(text: str = "", *, bold: bool = False) -> None:
    """One line, whatever the text holds."""
    click.echo(click.style(safe(text), bold=True) if bold else safe(text))


def heading(text: str) -> None:
    say()
    say(text, bold=True)


def page(text: str) -> None:
    click.echo(safe_lines(text.rstrip("\n")))


def markdown(text: str) -> None:
    """Laid out on a terminal, and left as it is for a file or a pipe."""
    if sys.stdout.isatty():
        from keepgate.cli.rendering import render

        render(safe_lines(text))
    else:
        page(text)


def note(text: str) -> None:
    """A line that is no part of the result."""
    click.echo(safe(text), err=True)


def tabulate(items: Iterable[Json], columns: Columns, empty: str = "") -> None:
    """Columns that are blank in every row are left out."""
    header = list(columns)
    body = [[_cell(get(item) if callable(get) else item[get]) for get in columns.values()] for item in items]
    if not body:
        if empty:
            say(empty)
        return
    filled = [place for place in range(len(header)) if any(row[place] for row in body)]
    title, *lines = _aligned([[row[place] for place in filled] for row in (header, *body)])
    click.echo("\n".join([click.style(title, dim=True), *lines]))


def fields(values: Mapping[str, object]) -> None:
    """A line for each value that is not blank."""
    rows = [[safe(label), cell] for label, value in values.items() if (cell := _cell(value))]
    click.echo("\n".join(_aligned(rows)))


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(safe, value))
    return "" if value is None else safe(value)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(
            (click.style(cell, fg=COLOURS[cell]) if cell in COLOURS else cell) + " " * (width - _width(cell))
            for cell, width in zip(row, widths, strict=True)
        ).rstrip()


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def when(moment: str | None) -> str | None:
    """An ISO 8601 time from the service, to the minute."""
    return moment and f"{moment[:10]} {moment[11:16]} UTC"


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function to call with the stage, and how much is done out of how much (0 if unknown).

    It draws a bar on a terminal; in a log it writes each stage once, and then each tenth of a slow one.
    """
    with _bar() if sys.stderr.isatty() else _log() as update:
        yield update


@contextlib.contextmanager
def _log() -> Iterator[Callable[[str, int, int], None]]:
    last = ("", 0, 0.0)

    def update(stage: str, done: int, total: int) -> None:
        nonlocal last
        tenth, now = 10 * done // total if total else 0, time.monotonic()
        if stage != last[0] or (tenth > last[1] and now - last[2] > 2):
            note(f"{stage}: {100 * done // total}%" if stage == last[0] else f"{stage}...")
            last = (stage, tenth, now)

    yield update


@contextlib.contextmanager
def _bar() -> Iterator[Callable[[str, int, int], None]]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        tasks: dict[str, bars.TaskID] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                if tasks:
                    display.remove_task(tasks.popitem()[1])
                tasks[stage] = display.add_task(safe(stage), total=None)
            display.update(tasks[stage], completed=done, total=total or None)

        yield update


def aside() -> contextlib.AbstractContextManager[object]:
    """Send what is printed to standard error, where prompts go and where it cannot spoil a JSON result."""
    return contextlib.redirect_stdout(sys.stderr)
