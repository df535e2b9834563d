"""Lays Markdown out for a terminal."""

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table

MAX_WIDTH = 120


class WholeTable(TableElement):
    """Rich cuts a cell that does not fit, but the owner must see every character of what is signed."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            for column in table.columns:
                column.overflow = "fold"
            yield table


class WholeMarkdown(Markdown):
    elements = Markdown.elements | {"table_open": WholeTable}


def render(text: str) -> None:
    console = Console()
    console.print(WholeMarkdown(text, hyperlinks=False), width=min(console.width, MAX_WIDTH))
