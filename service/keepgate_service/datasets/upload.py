"""Takes an upload apart into the files that it holds, as it arrives."""

from collections import defaultdict
from pathlib import Path
from typing import BinaryIO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from keepgate.upload import DATASET_FIELDS, MAX_DATASET_FILES
from keepgate.wording import printable

from .inputs import Input, Inputs
from .recipe import SEALED_SLICES, DatasetError

LONGEST_NAME = 200


class Form:
    """Writes each uploaded file into the folder, under a number."""

    def __init__(self, boundary: str, folder: Path) -> None:
        self._folder, self._is_whole = folder, False
        self._given: dict[str, list[Input]] = {field: [] for field in DATASET_FIELDS}
        self._file: BinaryIO | None = None
        self._refusal = ""
        self._headers: dict[bytes, bytes] = {}
        self._header = name, value = bytearray(), bytearray()
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: value.extend(data[start:end]),
                "on_header_end": self._keep_header,
                "on_headers_finished": self._open,
                "on_part_data": self._write,
                "on_part_end": self.close,
                "on_end": self._end,
            },
        )

    def take(self, chunk: bytes) -> None:
        """A refusal waits for `inputs`, since a client that is still sending would not hear it."""
        try:
            if not self._refusal:
                self._parser.write(chunk)
        except FormParserError as error:
            self._refusal = f"the upload is not valid multipart/form-data: {error}"
        except DatasetError as error:
            self._refusal = str(error)

    def inputs(self) -> Inputs:
        given = self._given
        if self._refusal or not self._is_whole:
            raise DatasetError(self._refusal or "the upload is cut short")
        if len(given["tokenizer"]) > 1:
            raise DatasetError("a dataset takes one tokenizer")
        return Inputs(given["files"], _splits(given), given["masks"], next(iter(given["tokenizer"]), None))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _keep_header(self) -> None:
        name, value = self._header
        self._headers[bytes(name).lower()] = bytes(value).strip()
        del name[:], value[:]

    def _open(self) -> None:
        headers, self._headers = self._headers, {}
        _, options = parse_options_header(headers.get(b"content-disposition"))
        field = options.get(b"name", b"").decode(errors="replace")
        if field not in self._given or b"filename" not in options:
            fields = ", ".join(f"`{field}`" for field in DATASET_FIELDS)
            raise DatasetError(f"the form takes only uploaded {fields}; settings go in the query string")
        if headers.get(b"content-transfer-encoding", b"").lower() in (b"base64", b"quoted-printable"):
            raise DatasetError("send each file as it is, with no Content-Transfer-Encoding")
        if (number := 1 + sum(map(len, self._given.values()))) > MAX_DATASET_FILES:
            raise DatasetError(f"a dataset takes at most {MAX_DATASET_FILES:,} files; put them in Parquet")
        path = self._folder / str(number)
        self._file = path.open("wb")
        self._given[field].append(Input(path, _name(options[b"filename"])))

    def _write(self, data: bytes, start: int, end: int) -> None:
        assert self._file
        self._file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self._is_whole = True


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
