"""Adding and describing datasets."""

from pathlib import Path
from typing import Any

import click

from keepgate.cli.base import (
    INPUT_FILE,
    Group,
    answer,
    connect,
    limit_option,
    listing,
    passphrase_option,
    read_secret,
)
from keepgate.cli.progress import progress
from keepgate.cli.terminal import Columns, Json, fields, say, tabulate, when

DATA = click.Path(exists=True, path_type=Path)


@click.group(cls=Group)
def dataset() -> None:
    """Add and describe datasets."""


@dataset.command()
@click.argument("name")
@click.argument("files", metavar="[FILE_OR_FOLDER]...", nargs=-1, type=DATA)
@click.option("--training", multiple=True, type=DATA, help="Data that is already split: to train on.")
@click.option("--panel", multiple=True, type=DATA, help="With --training: the development panel.")
@click.option("--practice", multiple=True, type=DATA, help="With --training: the slice for rehearsals.")
@click.option("--sealed", multiple=True, type=DATA, help="With --training: a sealed slice; up to three.")
@click.option("--rows", type=int, help="Rows in the panel and in each slice.  [default: 14287]")
@click.option("--slice-rows", type=int, help="Rows in each slice, if not as many as in the panel.")
@click.option(
    "--subset",
    multiple=True,
    metavar="NAME=WHAT",
    help="Rows that rules can name: `old=age>=65` in a table; a pattern, or `ids:5,9-20`, in a text.",
)
@click.option("--encoding", help="Of text, CSV and JSON files.  [default: UTF-8]")
@click.option("--label", metavar="COLUMN", help="Table: what is to be predicted.")
@click.option("--group", metavar="COLUMN", help="Table: rows that agree in it stay in one split.")
@click.option(
    "--task", type=click.Choice(["classify", "regress"]), help="Table: if the label's values do not tell."
)
@click.option("--decimal", type=click.Choice([".", ","]), help="Table: the decimal mark, if it is ambiguous.")
@click.option(
    "--by",
    "--per",
    type=click.Choice(["line", "paragraph", "file"]),
    help="Text: what a document of plain text is.  [default: line]",
)
@click.option("--field", help="Text: the key or column that holds it.  [default: text or messages]")
@click.option("--role", help="Text: whose turns of a chat are predicted.  [default: assistant]")
@click.option("--vocabulary", type=int, help="Text: token ids to learn.  [default: 4096]")
@click.option("--tokenizer", type=INPUT_FILE, help="Text: a tokenizer.json to use, in place of learning one.")
@click.option("--separator", type=int, metavar="ID", help="Token files: the id between documents.")
@click.option(
    "--mask", "masks", multiple=True, type=INPUT_FILE, help="Token files: a mask for each, in order."
)
def add(name: str, files: tuple[Path, ...], **options: Any) -> None:
    """Split and store a table, a folder of classes or a text.

    With --label, the files are a table: CSV, TSV, Parquet or JSON Lines. A folder with a subfolder for each
    class needs no option. Anything else is text: plain, records of text or chats, or token ids. Several
    token files are taken as already split: training, panel, practice slice and sealed slices, in that order.
    """
    if not (files or options["training"]):
        raise click.UsageError("name the files to split, or give --training and --panel")
    with progress() as update:
        added = connect().add_dataset(name, *files, progress=update, **options)
    answer(added, lambda: describe(added))


@dataset.command()
@click.argument("name")
@passphrase_option
def vouch(name: str, piped: bool) -> None:
    """After a restore, state on the ledger that a dataset's slices were never seen. Needs the passphrase."""
    vouched = connect().vouch_for_dataset(name, read_secret("Passphrase", piped))
    answer(vouched, lambda: say(f"Vouched for the slices of {name}."))


@dataset.command()
@click.argument("name")
def show(name: str) -> None:
    """Show a dataset's sizes, baselines and sealed slices."""
    found = connect().dataset(name)
    answer(found, lambda: describe(found))


@dataset.command("list")
@limit_option
def list_datasets(limit: int | None) -> None:
    """List the datasets."""
    columns: Columns = {
        "dataset": "name",
        "digest": lambda each: each["digest"][:8],
        "kind": "kind",
        "training rows": "training_rows",
        "panel rows": "rows",
        "slices left": lambda each: sum(one["state"] == "sealed" for one in each["slices"]),
        "added by": "added_by",
    }
    listing(
        connect().datasets(), limit, columns, "No datasets yet; a lab adds one with `keepgate dataset add`."
    )


def describe(found: Json) -> None:
    duplicates = "kept with what they copy" if found["manifest"].get("unit") == "group" else "dropped"
    fields(
        {
            "Dataset": found["name"],
            "Digest": found["digest"],
            "Added": f"{when(found['added_at'])} by {found['added_by']}",
            **found["outline"],
            "Duplicates": (found.get("duplicates") and f"{found['duplicates']:,} {duplicates}") or None,
            "Left out": [f"{count:,} {what}" for what, count in found.get("left_out", {}).items()] or None,
            **found["sizes"],
            "Fresh slices": [f"{one['rows']:,} rows ({one['state']})" for one in found["slices"]] or "none",
            "Subsets": [f"{name} ({rows:,} panel rows)" for name, rows in found["subsets"].items()] or None,
            "Warnings": found["warnings"] or None,
        }
    )
    say()
    columns: Columns = {"baseline": "name"} | {name: name for name in next(iter(found["baselines"].values()))}
    rounded = ({key: round(each[key], 6) for key in each} for each in found["baselines"].values())
    tabulate(({"name": name} | each for name, each in zip(found["baselines"], rounded, strict=True)), columns)
    if "left_out" in found and any(one["state"] == "spent" for one in found["slices"]):
        say()
        say("A slice is spent at once if labs can read its rows, or near copies, in any dataset.")
    if any(one["state"] == "unvouched" for one in found["slices"]):
        say()
        say(f"This lab was restored. If nobody saw these slices: keepgate dataset vouch {found['name']}")
