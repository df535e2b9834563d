"""Reads JSON Lines, or one JSON array, a record at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from keepgate.files import CHUNK_BYTES

from .inputs import Input
from .recipe import DatasetError

SUFFIXES = (".jsonl", ".ndjson", ".json")
OPENING = re.compile(r'\s*(?P<array>\[\s*)?\{\s*"[^"]*"\s*:')
BETWEEN = re.compile(r"[\s,]*")
MAX_RECORD_CHARACTERS = 2**28


def is_json(file: Input, encoding: str | None) -> bool:
    """By its name, or by beginning with a record that has nothing after it on its line."""
    if file.suffix in SUFFIXES:
        return True
    with file.text(encoding) as text:
        head = text.read(4096)
        if not (opening := OPENING.match(head)):
            return False
        if opening["array"]:
            return True
        head += text.readline(MAX_RECORD_CHARACTERS)
    return head.lstrip().partition("\n")[0].rstrip().endswith("}")


def is_array(file: Input, encoding: str | None) -> bool:
    with file.text(encoding) as text:
        return text.read(4096).lstrip().startswith("[")


def records(file: Input, encoding: str | None) -> Iterator[tuple[str, Any]]:
    """Each with where it is, for a message."""
    is_one_array = is_array(file, encoding)
    with file.text(encoding) as text:
        if is_one_array:
            yield from _elements(text, file.name)
        else:
            for number, line in enumerate(text, 1):
                if not line.isspace():
                    yield (where := f"{file.name} line {number}"), parse_line(line, where)


def parse_line(line: str, where: str) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line.strip()), dict):
            return record
        cause = "it is another kind of value"
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, RecursionError):
        cause = "it is nested too deeply, or has too long a number"
    raise DatasetError(
        f"{where} is not a JSON object ({cause}); give one whole object on each line, or one array of them"
    )


def _elements(text: IO[str], name: str) -> Iterator[tuple[str, Any]]:
    decoder, number = json.JSONDecoder(), 0
    pending, at = text.read(CHUNK_BYTES).lstrip()[1:], 0
    while True:
        at = BETWEEN.match(pending, at).end()  # type: ignore[union-attr]
        if pending.startswith("]", at):
            if (pending[at + 1 :] + text.read(CHUNK_BYTES)).strip():
                raise DatasetError(f"{name} goes on after its array; a line of JSON Lines must be an object")
            return
        try:
            record, at = decoder.raw_decode(pending, at)
        except (ValueError, RecursionError) as error:
            # The record may only be cut off at the end of what has been read.
            pending, at = pending[at:], 0
            if len(pending) > MAX_RECORD_CHARACTERS or not (more := text.read(len(pending) + CHUNK_BYTES)):
                cause = getattr(error, "msg", "it is nested too deeply")
                raise DatasetError(
                    f"{name} record {number + 1} is not JSON, or is cut short ({cause})"
                ) from None
            pending += more
        else:
            number += 1
            yield f"{name} record {number}", record
