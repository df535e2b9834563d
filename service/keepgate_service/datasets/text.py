"""Reads plain text and JSON Lines into documents.

A document is UTF-8 in which SWITCH separates the runs that are targets from those that are only context.
The first run is a target, so plain text needs no SWITCH.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from .recipe import DatasetError

# No UTF-8 text holds this byte.
SWITCH = b"\xff"

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
JSON_RECORD = re.compile(r'\s*\{\s*(".*)?"(text|messages)"\s*:')


class Part(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: str
    content: str | list[Part] | None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return _tidy("".join(part.text for part in self.content))
        return _tidy(self.content or "")


class Record(BaseModel):
    text: str | None = None
    messages: list[Message] | None = None


def read_documents(path: Path, by: str) -> Iterator[bytes]:
    lines = _lines(path)
    first = next(((number, line) for number, line in lines if line), None)
    if first is None:
        return
    lines = itertools.chain([first], lines)
    if path.suffix.lower() in JSON_SUFFIXES or (first[1].endswith("}") and JSON_RECORD.match(first[1])):
        yield from filter(None, (_record(line, f"{path.name} line {n}") for n, line in lines if line))
    else:
        yield from _plain((line.encode() for _, line in lines), by)


def _tidy(text: str) -> str:
    """Without what varies with the editor: trailing blanks, and how accents are composed."""
    return unicodedata.normalize("NFC", text.rstrip())


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise DatasetError(
                        f"{path.name} line {number} holds a NUL byte, so it is binary or UTF-16; "
                        "save it as UTF-8 text"
                    )
                yield number, _tidy(line)
    except UnicodeDecodeError as error:
        raise DatasetError(
            f"{path.name} is not UTF-8 text (it has the byte {error.object[error.start]:#04x} out of place); "
            "unpack it if it is compressed, or save it as UTF-8"
        ) from None


def _plain(lines: Iterable[bytes], by: str) -> Iterator[bytes]:
    if by == "line":
        yield from filter(None, lines)
    elif by == "paragraph":
        yield from (_joined(group) for filled, group in itertools.groupby(lines, bool) if filled)
    else:
        yield _joined(lines)


def _joined(lines: Iterable[bytes]) -> bytes:
    # `join` would hold every line as an object of its own, which for short lines is many times the text.
    text = bytearray()
    for line in lines:
        text += line + b"\n"
    return bytes(text.rstrip(b"\n"))


def _record(line: str, where: str) -> bytes:
    """Empty when the record has nothing to predict."""
    try:
        record = Record.model_validate_json(line)
    except ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"]:
            raise DatasetError(
                f"{where} is not a JSON object ({fault['msg'].replace('line 1 ', '')}); "
                "JSON Lines has one whole object on each line"
            ) from None
        key = ".".join(map(str, fault["loc"][:3]))
        raise DatasetError(f"{where}: {key}: {fault['msg']}") from None
    if record.messages is not None:
        return _chat(record.messages)
    if record.text is None:
        raise DatasetError(f'{where} has neither "text" nor "messages"; give it one, or drop the line')
    return _tidy(record.text).encode()


def _chat(messages: list[Message]) -> bytes:
    """Each turn is `role:`, a newline and its content. What the assistant says is the target."""
    runs = ["", ""]
    for place, message in enumerate(messages):
        role = message.role.strip().lower()
        runs[-1] += f"\n{role}:\n" if place else f"{role}:\n"
        if role == "assistant" and message.text:
            runs += [message.text, ""]
        else:
            runs[-1] += message.text
    if len(runs) == 2:
        return b""
    return SWITCH.join(run.encode() for run in runs).removesuffix(SWITCH)
