"""Reading the code that a sheet pins."""

import shlex
from pathlib import Path

import click

from keepgate.cli.base import Command, answer, connect
from keepgate.cli.terminal import Columns, Json, heading, page, say, tabulate, verbatim
from keepgate.errors import KeepgateError


@click.command(cls=Command)
@click.argument("name")
@click.argument("path", required=False)
@click.option("--revision", type=click.IntRange(1), help="Of this revision.  [default: the latest]")
@click.option("--diff", is_flag=True, help="What changed since the revision before, or since the parent.")
@click.option("--save", type=click.Path(path_type=Path), help="Write all the files to this new folder.")
def code(name: str, path: str | None, revision: int | None, diff: bool, save: Path | None) -> None:
    """List the files of a sheet's own code, or show the one at PATH."""
    from keepgate.labcode.diff import as_text

    if bool(path) + diff + bool(save) > 1:
        raise click.UsageError("give only one of PATH, --diff and --save")
    client = connect()
    if diff:
        changes = client.code_diff(name, new=revision)
        answer(changes, lambda: _show_diff(changes))
    elif path:
        content = client.code_file(name, path, revision)
        if (text := as_text(content)) is None:
            raise KeepgateError(f"{path} is not text; fetch it with --save")
        answer({"path": path, "text": text}, lambda: verbatim(content))
    elif save:
        saved = client.save_code(name, save, revision)
        answer(saved, lambda: say(f"Wrote the {len(saved['listing']):,} files of {name} to {save}."))
    else:
        found = client.code(name, revision)
        answer(found, lambda: _show_listing(found))


def _show_listing(found: Json) -> None:
    say(f"Revision {found['revision']}, on Python {found['python']}")
    say(f"train: {shlex.join(found['train'])}")
    say(f"predict: {shlex.join(found['predict'])}")
    for name, digest in found["weights"].items():
        say(f"weights: {name} {digest}")
    say(f"dependencies: {', '.join(found['dependencies']) or 'none'}")
    say()
    columns: Columns = {
        "FILE": "path",
        "BYTES": "size",
        "EXECUTABLE": lambda file: "yes" if file["executable"] else "",
    }
    tabulate(found["listing"], columns)


def _show_diff(changes: Json) -> None:
    say(f"Since {changes['against']}:" if changes["against"] else "There is no earlier code, so all is new:")
    for sign, key in (("-", "dependencies_removed"), ("+", "dependencies_added")):
        for dependency in changes[key]:
            say(f"{sign} {dependency}")
    for file in changes["files"]:
        heading(f"{file['path']} ({file['change']})")
        page("Not text, or too large to compare." if file["diff"] is None else file["diff"])
    if not (changes["files"] or changes["dependencies_added"] or changes["dependencies_removed"]):
        say("The code is the same.")
