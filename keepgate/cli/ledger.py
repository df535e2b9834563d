"""The ledger: reading it, exporting it, and verifying an export."""

import os
import re
import sys
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from keepgate import startup
from keepgate.cli.base import (
    INPUT_FILE,
    OUTPUT_FILE,
    Command,
    Group,
    answer,
    connect,
    limit_option,
    listing,
    wants_json,
)
from keepgate.cli.progress import progress, progress_if_slow
from keepgate.cli.terminal import Columns, Json, fields, say, when
from keepgate.errors import KeepgateError

REPORT_LINES = 1000
SHORT_LEDGER_BYTES = 2**20
"""Up to this size, a second process would cost more than it saves."""


@click.group(cls=Group)
def ledger() -> None:
    """Read, export and correct the ledger."""


@ledger.command()
@click.argument("file", type=OUTPUT_FILE)
def export(file: Path) -> None:
    """Write the whole ledger to FILE as JSON Lines."""
    with progress_if_slow("bytes exported") as count:
        connect().export_ledger(file, count)
    size = file.stat().st_size
    answer({"file": str(file), "bytes": size}, lambda: say(f"Wrote {file}. Next: keepgate verify {file}"))


@ledger.command()
def head() -> None:
    """Print the latest entry's hash. Keep it elsewhere, for `verify --head`."""
    found = connect().ledger_head()
    answer(found, lambda: say(found["hash"]))


@ledger.command("list")
@click.option("--sheet", help="Only this sheet's entries.")
@click.option("--kind", help="Only entries of this kind, such as released or verdict.")
@limit_option
def list_entries(limit: int | None, **filters: Any) -> None:
    """List entries."""
    columns: Columns = {
        "entry": "seq",
        "at": lambda entry: when(entry["at"]),
        "kind": "kind",
        "by": "actor",
        "sheet": "sheet",
        "hash": lambda entry: entry["hash"][:8],
    }
    entries = connect().ledger(**filters)
    if not wants_json():
        # One record can take megabytes, and the table shows none of it.
        entries = (entry | {"data": None} for entry in entries)
    listing(entries, limit, columns, "No entries.")


@ledger.command()
@click.argument("entry", type=int)
@click.argument("text")
def correct(entry: int, text: str) -> None:
    """Append a correction to an earlier entry, which stays as it is."""
    added = connect().correct(entry, text)
    answer(added, lambda: say(f"Entry {added['seq']} corrects entry {entry}."))


def verify_file(file: Path, owner_key: str | None, saved_head: str | None = None) -> Json:
    from keepgate.verify.ledger import verify_ledger

    startup.loaded()
    has_two_cores = sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1
    two_cores = has_two_cores and file.stat().st_size > SHORT_LEDGER_BYTES
    with closing(_lines_of(file)) as lines:
        verified = verify_ledger(lines, owner_key, saved_head, two_cores=two_cores)
    return verified.model_dump(mode="json") | {"verified": True}


def _lines_of(file: Path) -> Generator[bytes]:
    done, size = 0, file.stat().st_size
    # Text mode ends a line at any system's line break, and Latin-1 gives every other byte back as it was.
    with progress() as update, file.open(encoding="latin-1") as source:
        for number, line in enumerate(source, 1):
            done += len(line)
            if number % REPORT_LINES == 0:
                update("verifying", done, size)
            yield line.encode("latin-1")


@click.command(cls=Command)
@click.argument("file", type=INPUT_FILE)
@click.option("--owner-key", help="The owner's public key, as you know it from elsewhere.")
@click.option("--head", "saved_head", help="An entry's hash saved earlier, to catch a cut tail.")
def verify(file: Path, owner_key: str | None, saved_head: str | None) -> None:
    """Check an export's chain, signatures and verdicts. Needs no service."""
    # A key that was cut or mistyped must not make a sound ledger look like someone else's.
    if owner_key is not None and not re.fullmatch(r"\s*[0-9a-fA-F]{64}\s*", owner_key):
        raise KeepgateError("--owner-key takes the owner's public key, which is 64 hex digits; copy it again")
    result = verify_file(file, owner_key, saved_head)

    def show() -> None:
        say(f"{file} verifies: the chain is whole, each release is signed and each verdict recomputes.")
        facts = {key.replace("_", " ").capitalize(): value for key, value in result.items()}
        fields(facts | {"Signed through": f"entry {result['signed_through']}", "Verified": None})
        if not owner_key:
            say("The owner's key was taken from the file itself; --owner-key checks whose ledger it is.")

    answer(result, show)
