"""Files in a folder for each class. They become a table of two columns, `content` and `label`."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from keepgate.canonical import sha256_hex
from keepgate.progress import Progress
from keepgate.wording import listed

from ..inputs import POINTERS, Input, Inputs
from ..recipe import DatasetError, Recipe
from ..source import Source
from ..table import TEXT_OPTIONS, cells, has_letters, open_split, score, views, warnings
from ..table.formats import BATCH_BYTES, Batch
from ..table.gathering import gather
from ..table.sources import source_of

__all__ = ["has_letters", "open_split", "read", "score", "views", "warnings"]

CONTENT, LABEL = "content", "label"
MAX_FILE_BYTES = 2**26
SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "dev", "test", "testing", "eval"}


def read(inputs: Inputs, recipe: Recipe, scratch: Path, progress: Progress) -> Source:
    what = "a folder for each class (to read the files as text, give --by)"
    recipe.refuse([*TEXT_OPTIONS, "group", "decimal", "encoding"], what)
    # The classes are the subfolders of what was given, or the folders that were given.
    depth = int(any(len(file.folders) > 1 for file in inputs.all))
    usable = [[file for file in part if len(file.folders) > depth and file.size] for part in inputs.parts]
    classes = {file.folders[depth] for part in usable for file in part}
    if classes and {name.lower() for name in classes} <= SPLIT_NAMES:
        raise DatasetError(
            f"the folders {listed(sorted(classes))} look like splits, not classes; "
            "give them with --training, --panel and --sealed"
        )
    for part in inputs.parts:
        given = {file.folders[0] for file in part if file.folders}
        if depth and len(given) > 1 and not {name.lower() for name in given} <= SPLIT_NAMES:
            raise DatasetError(
                f"the classes could be the folders {listed(sorted(given), 5)}, or the subfolders "
                f"{listed(sorted(classes), 5)}; give one folder that has a subfolder for each class"
            )

    def parts() -> Iterator[tuple[int, Batch]]:
        done, total = 0, sum(map(len, usable))
        for part, files in enumerate(usable):
            # In the order of their content, so that names, which often hold the class, change nothing.
            for some in _batched(
                sorted(files, key=lambda file: (_checked_digest(file), file.folders[depth]))
            ):
                contents = pa.array([file.path.read_bytes() for file in some], cells.BYTES)
                labels = pa.array([file.folders[depth] for file in some], cells.TEXT)
                yield part, Batch("the folder", pa.table({CONTENT: contents, LABEL: labels}))
                progress("reading files", done := done + len(some), total)

    if recipe.task is None:
        recipe = recipe.model_copy(update={"task": "classify"})
    texts = {LABEL} if recipe.task == "classify" else set()
    source = source_of(gather(parts, LABEL, None, scratch, texts), inputs, recipe)
    source.noun = "files"
    source.left_out["files that are empty, or in no class's folder"] = len(inputs.all) - sum(map(len, usable))
    return source


def _checked_digest(file: Input) -> str:
    if file.size > MAX_FILE_BYTES:
        raise DatasetError(f"{file.name} has {file.size:,} bytes, and one file may have {MAX_FILE_BYTES:,}")
    file.refuse(POINTERS, content := file.path.read_bytes())
    return sha256_hex(content)


def _batched(files: list[Input]) -> Iterator[list[Input]]:
    batch, size = list[Input](), 0
    for file in files:
        batch.append(file)
        if (size := size + file.size) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
