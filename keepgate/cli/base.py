"""What every command shares: `--json`, errors as messages, the client, and asking for the passphrase."""

import contextlib
import itertools
import json
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from keepgate.cli.progress import progress_if_slow
from keepgate.cli.terminal import Columns, Json, note, tabulate, wrapped
from keepgate.errors import KeepgateError, failure
from keepgate.wording import printable_lines

if TYPE_CHECKING:
    from keepgate.client import Client

INTERRUPTED = 130
DEFAULT_LIMIT = 100
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)

reason_option = click.option("--reason", help="Why; it goes on record.")
limit_option = click.option(
    "--limit", type=click.IntRange(min=1), help="The most to list.  [default: 100, or all with --json]"
)
passphrase_option = click.option(
    "--passphrase-stdin", "piped", is_flag=True, help="Read the passphrase from standard input."
)


def _json_option() -> click.Option:
    def remember(ctx: click.Context, _: click.Parameter, value: bool) -> None:
        ctx.meta["json"] = value or ctx.meta.get("json")

    return click.Option(
        ["--json"], is_flag=True, expose_value=False, callback=remember, help="Print the result as JSON."
    )


class Command(click.Command):
    """`extra` is the part of the distribution that the command needs beyond the client."""

    def __init__(self, *args: Any, extra: str | None = None, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.extra = extra
        self.params.append(_json_option())

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if not self.extra:
                raise
            advice = f"install it with: pip install 'keepgate[{self.extra}]'"
            fail(f"this command needs {error.name}; {advice}", code="not_installed")
        except BrokenPipeError:
            raise
        except (KeepgateError, OSError) as error:
            details = failure(error)
            fail(details["error"], **details)
        except (KeyboardInterrupt, click.Abort):
            click.echo("\nInterrupted.", err=True)
            if wants_json():
                click.echo(json.dumps({"error": "interrupted", "code": "interrupted"}))
            ctx.exit(INTERRUPTED)


class Group(click.Group):
    command_class = Command

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.params.append(_json_option())

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and not self.get_command(ctx, args[0]):
            hint = f"No such command {args[0]!r}; {self._instead_of(ctx, args[0])}."
            ctx.fail(wrapped(f"Error: {hint}", sys.stderr).removeprefix("Error: "))
        return super().resolve_command(ctx, args)

    def _instead_of(self, ctx: click.Context, word: str) -> str:
        names = self.list_commands(ctx)
        deeper = [
            f"`{ctx.command_path} {name} {word}`"
            for name in names
            if isinstance(group := self.get_command(ctx, name), click.Group) and word in group.commands
        ]
        return f"try {' or '.join(deeper)}" if deeper else f"begin with one of {', '.join(names)}"


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def answer(result: Any, show: Callable[[], object]) -> None:
    """Print a command's result: as JSON if that was asked for, else by calling `show`."""
    if wants_json():
        click.echo(json.dumps(result))
    else:
        show()


def fail(message: str, /, **details: Any) -> NoReturn:
    text = "\n".join(wrapped(line, sys.stderr) for line in printable_lines(f"Error: {message}").split("\n"))
    click.echo(click.style("Error:", fg="red", bold=True) + text.removeprefix("Error:"), err=True)
    if wants_json():
        click.echo(json.dumps({"code": KeepgateError.code, **details, "error": message}))
    raise click.exceptions.Exit(1)


@contextlib.contextmanager
def other_failures_as_json(ctx: click.Context) -> Iterator[None]:
    """For what no command handles: wrong arguments, and faults in Keepgate itself."""
    try:
        yield
    except (click.exceptions.Exit, BrokenPipeError):
        raise
    except Exception as error:
        if isinstance(error, click.ClickException):
            found = {"error": error.format_message(), "code": "usage"}
        else:
            found = {"error": f"{type(error).__name__}: {error}", "code": "internal"}
        if ctx.meta["json_in_arguments"]:
            click.echo(json.dumps(found))
        raise


def exit_on_signals(status: int) -> None:
    """Have `kill` and a closed terminal leave through the `with` blocks that stop child processes."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        # A command started under `nohup` is meant to outlive its terminal.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: sys.exit(status))


def connect() -> "Client":
    from keepgate.client import Client

    return click.get_current_context().with_resource(Client())


def read_secret(label: str, piped: bool, *, new: bool = False) -> str:
    """From the next line of standard input if `piped`, else typed unseen (twice if it is `new`)."""
    if not (piped or sys.stdin.isatty()):
        raise KeepgateError(
            f"there is no terminal to ask for the {label.lower()}; pipe it in with --passphrase-stdin",
            code="no_terminal",
        )
    try:
        if not piped:
            return str(click.prompt(label, hide_input=True, confirmation_prompt=new, err=True))
        line = sys.stdin.buffer.readline().decode(sys.stdin.encoding)
    except UnicodeDecodeError as error:
        encoding = error.encoding.upper()
        raise KeepgateError(f"the {label.lower()} is not {encoding} text; give it as {encoding}") from None
    if secret := line.removeprefix("\N{BYTE ORDER MARK}").rstrip("\r\n"):
        return secret
    raise KeepgateError(f"standard input has no line with the {label.lower()}")


def _fetch(items: Iterable[Json], most: int | None) -> Iterator[Json]:
    with progress_if_slow("items fetched") as count:
        for number, item in enumerate(itertools.islice(items, most and min(most, sys.maxsize)), 1):
            count(number)
            yield item


def _echo_items(items: Iterable[Json]) -> None:
    """A long list waits in a file, so that a failure halfway still prints one JSON object."""
    with tempfile.SpooledTemporaryFile(2**20, "w+") as spool:
        for number, item in enumerate(items):
            spool.write(", " * bool(number) + json.dumps(item))
        spool.seek(0)
        click.echo('{"items": [', nl=False)
        while text := spool.read(2**20):
            click.echo(text, nl=False)
        click.echo("]}")


def listing(
    items: Iterable[Json], limit: int | None, columns: Columns | Callable[[list[Json]], Columns], empty: str
) -> None:
    """Print a list that the service gives a page at a time. Its columns may depend on what is shown."""
    if wants_json():
        _echo_items(_fetch(items, limit))
        return
    limit = limit or DEFAULT_LIMIT
    shown = list(_fetch(items, limit + 1))
    tabulate(shown[:limit], columns(shown[:limit]) if callable(columns) else columns, empty)
    if len(shown) > limit:
        note(f"These are the first {limit}; --limit shows more.")
