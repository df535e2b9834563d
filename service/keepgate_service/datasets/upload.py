"""Takes an upload apart into the files that it holds."""

import shutil
from collections import defaultdict
from pathlib import Path

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File

from keepgate.files import CHUNK_BYTES
from keepgate.upload import DATASET_FIELDS, MAX_DATASET_FILES
from keepgate.wording import printable

from .inputs import Input, Inputs
from .recipe import SEALED_SLICES, DatasetError

LONGEST_NAME = 200


def unpack(body: Path, boundary: str, folder: Path) -> Inputs:
    """Write the uploaded files into the folder, under numbers."""
    given: dict[str, list[Input]] = {field: [] for field in DATASET_FIELDS}
    count, is_whole = 0, False

    def refuse(_: Field | File) -> None:
        fields = ", ".join(f"`{field}`" for field in DATASET_FIELDS)
        raise DatasetError(f"the form takes only uploaded {fields}; settings go in the query string")

    def keep(file: File) -> None:
        nonlocal count
        if (field := (file.field_name or b"").decode(errors="replace")) not in given:
            refuse(file)
        if (count := count + 1) > MAX_DATASET_FILES:
            raise DatasetError(f"a dataset takes at most {MAX_DATASET_FILES:,} files; put them in Parquet")
        path = folder / str(count)
        if file.in_memory:
            file.file_object.seek(0)
            with path.open("wb") as target:
                shutil.copyfileobj(file.file_object, target)
        else:
            Path((file.actual_file_name or b"").decode()).replace(path)
        file.close()
        given[field].append(Input(path, _name(file.file_name or b"")))

    def finish() -> None:
        nonlocal is_whole
        is_whole = True

    try:
        config = {"UPLOAD_DIR": str(folder), "UPLOAD_DELETE_TMP": False}
        parser = FormParser("multipart/form-data", refuse, keep, finish, boundary, config=config)
        with body.open("rb") as content:
            while chunk := content.read(CHUNK_BYTES):
                parser.write(chunk)
    except FormParserError as error:
        raise DatasetError(f"the upload is not valid multipart/form-data: {error}") from None
    if not is_whole:
        raise DatasetError("the upload is cut short")
    if len(given["tokenizer"]) > 1:
        raise DatasetError("a dataset takes one tokenizer")
    return Inputs(given["files"], _splits(given), given["masks"], next(iter(given["tokenizer"]), None))


def _name(sent: bytes) -> str:
    """It is never a path here: it tells the file's class and format, and names it in a message."""
    parts = (part for part in sent.decode(errors="replace").split("/") if part.strip("."))
    return "/".join(printable(part[-LONGEST_NAME:]) for part in parts) or "upload"


def _splits(given: dict[str, list[Input]]) -> list[list[Input]]:
    """Each sealed file is a slice, and so is each sealed folder."""
    slices: dict[object, list[Input]] = defaultdict(list)
    for file in given["sealed"]:
        slices[file.folders[0] if file.folders else file].append(file)
    splits = [given["training"], given["panel"], given["practice"], *slices.values()]
    if bool(given["files"]) == any(splits):
        raise DatasetError("give either `files` for Keepgate to split, or else --training and --panel")
    if given["files"]:
        return []
    if not all(splits[:2]):
        raise DatasetError("data that is already split needs both --training and --panel")
    if len(slices) > SEALED_SLICES:
        raise DatasetError(
            f"a dataset has at most {SEALED_SLICES} sealed slices, and {len(slices)} were given"
        )
    return splits
