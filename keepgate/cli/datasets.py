"""Adding and describing datasets."""

from pathlib import Path
from typing import Any

import click

from keepgate.cli.base import INPUT_FILE, Group, answer, connect, limit_option, listing
from keepgate.cli.progress import progress
from keepgate.cli.terminal import Columns, Json, fields, say, tabulate, when


@click.group(cls=Group)
def dataset() -> None:
    """Add and describe datasets."""


@dataset.command()
@click.argument("name")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=INPUT_FILE)
@click.option(
    "--by",
    "--per",
    type=click.Choice(["line", "paragraph", "file"]),
    help="What a document of plain text is.  [default: line]",
)
@click.option("--vocabulary", type=int, help="Token ids to learn from text.  [default: 4096]")
@click.option("--rows", type=int, help="Target rows in the panel and in each slice.  [default: 14287]")
@click.option(
    "--mask", "masks", multiple=True, type=INPUT_FILE, help="A mask; one for each token file, in order."
)
def add(name: str, files: tuple[Path, ...], **options: Any) -> None:
    """Split, tokenize and store a corpus.

    The files are UTF-8 text, JSON Lines with `text` or chat `messages`, or UOR-R4 token files. Several token
    files are taken as already split: training, panel, practice slice and sealed slices, in that order.
    """
    with progress() as update:
        added = connect().add_dataset(name, *files, progress=update, **options)
    answer(added, lambda: describe(added))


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
        "vocabulary": "vocabulary",
        "training rows": "training_rows",
        "panel rows": "rows",
        "slices left": lambda each: sum(one["state"] == "sealed" for one in each["slices"]),
        "added by": "added_by",
    }
    listing(
        connect().datasets(), limit, columns, "No datasets yet; a lab adds one with `keepgate dataset add`."
    )


def describe(found: Json) -> None:
    def size(split: Json | None) -> str:
        return f"{split['rows']:,} rows in {split['documents']:,} documents" if split else "none"

    manifest = found["manifest"]
    fields(
        {
            "Dataset": found["name"],
            "Digest": found["digest"],
            "Added": f"{when(found['added_at'])} by {found['added_by']}",
            "Duplicates": (found.get("duplicates") and f"{found['duplicates']:,} dropped") or None,
            "Vocabulary": f"{found['vocabulary']:,}",
            "Training": size(manifest["training"]),
            "Panel": size(manifest["panel"]),
            "Practice": size(manifest["practice"]),
            "Fresh slices": [f"{one['rows']:,} rows ({one['state']})" for one in found["slices"]] or "none",
        }
    )
    say()
    tabulate(
        ({"name": name, **scores} for name, scores in found["baselines"].items()),
        {"baseline": "name", "top1": "top1", "top8": "top8"},
    )
