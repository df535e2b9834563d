"""The process that builds one dataset, so that its memory is never the service's.

It prints its progress as JSON lines. If the service dies, the next line meets a broken pipe and ends it too.
"""

import json
import re
import shutil
import signal
import sys
from pathlib import Path

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File

from .build import build_dataset
from .recipe import BODY, BUILT, RESULT, DatasetError, Recipe

MAX_FILES = 100_000
CHUNK_BYTES = 2**20


def unpack(folder: Path, boundary: str) -> tuple[list[Path], list[Path]]:
    """The uploaded files and masks. Each gets a folder of its own, so that messages can use its name."""
    files: list[Path] = []
    masks: list[Path] = []
    whole = False

    def refuse(_: Field | File) -> None:
        raise DatasetError(
            "the form takes only uploaded `files` and `masks`; settings go in the query string"
        )

    def keep(file: File) -> None:
        if file.field_name not in (b"files", b"masks"):
            refuse(file)
        if (count := len(files) + len(masks)) >= MAX_FILES:
            raise DatasetError(f"a dataset takes at most {MAX_FILES:,} files; put the text in JSON Lines")
        name = re.sub(r"[/\\\0]", "_", (file.file_name or b"").decode(errors="replace"))[-60:]
        path = folder / str(count) / (name if name.strip(".") else "upload")
        path.parent.mkdir()
        file.file_object.seek(0)
        with path.open("wb") as target:
            shutil.copyfileobj(file.file_object, target)
        (files if file.field_name == b"files" else masks).append(path)

    def finish() -> None:
        nonlocal whole
        whole = True

    try:
        parser = FormParser(
            "multipart/form-data", refuse, keep, finish, boundary, config={"UPLOAD_DIR": str(folder)}
        )
        with (folder / BODY).open("rb") as body:
            while chunk := body.read(CHUNK_BYTES):
                parser.write(chunk)
    except FormParserError as error:
        raise DatasetError(f"the upload is not valid multipart/form-data: {error}") from None
    if not (whole and files):
        raise DatasetError("the upload is cut short, or has no field called `files`")
    (folder / BODY).unlink()
    return files, masks


def main(folder: Path, boundary: str, recipe: Recipe) -> None:
    def progress(stage: str, done: int, total: int) -> None:
        print(json.dumps({"stage": stage, "done": done, "total": total}), flush=True)

    try:
        files, masks = unpack(folder, boundary)
        result = vars(build_dataset(files, folder / BUILT, recipe, masks, progress))
    except DatasetError as error:
        result = {"refusal": str(error)}
    (folder / RESULT).write_text(json.dumps(result))


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    main(Path(sys.argv[1]), sys.argv[2], Recipe.model_validate_json(sys.argv[3]))
