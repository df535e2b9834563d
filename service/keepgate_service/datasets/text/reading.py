"""Reads plain text, and records of text or chats, into documents.

A document is UTF-8 in which SWITCH separates the runs that are targets from those that are only context.
The first run is a target, so plain text needs no SWITCH.
"""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from keepgate.wording import brief, listed

from .. import json_records
from ..inputs import Input
from ..recipe import DatasetError, Recipe

# No UTF-8 text holds this byte.
SWITCH = b"\xff"
FIELDS = ("messages", "text")
TABLE_SUFFIXES = (".csv", ".tsv")
MOST_ROLES = 8


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ChatMessage(BaseModel):
    role: str
    content: str | list[TextPart] | None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return _tidy("".join(part.text for part in self.content))
        return _tidy(self.content or "")


CHAT = TypeAdapter(list[ChatMessage])


def read_documents(file: Input, recipe: Recipe, skipped: Counter[str]) -> Iterator[bytes]:
    """Records with nothing to predict are counted in `skipped`, by their cause."""
    if file.is_parquet or file.suffix in TABLE_SUFFIXES:
        yield from _documents(file, _table_records(file, recipe), recipe, skipped)
    elif json_records.is_json(file, recipe.encoding):
        yield from _documents(file, json_records.records(file, recipe.encoding), recipe, skipped)
    else:
        yield from _plain(_lines(file, recipe.encoding), recipe.by or "line")


def _tidy(text: str) -> str:
    """Without what varies with the editor: trailing blanks, and how accents are composed."""
    return unicodedata.normalize("NFC", text.rstrip())


def _lines(file: Input, encoding: str | None) -> Iterator[bytes]:
    with file.text(encoding) as text:
        for number, line in enumerate(text, 1):
            if "\0" in line:
                raise DatasetError(f"{file.name} line {number} holds a NUL, which no text does")
            yield _tidy(line).encode()


def _plain(lines: Iterable[bytes], by: str) -> Iterator[bytes]:
    if by == "line":
        yield from filter(None, lines)
    elif by == "paragraph":
        yield from (_joined(group) for filled, group in itertools.groupby(lines, bool) if filled)
    elif document := _joined(lines).lstrip(b"\n"):
        yield document


def _joined(lines: Iterable[bytes]) -> bytes:
    # `join` would hold every line as an object of its own, which for short lines is many times the text.
    text = bytearray()
    for line in lines:
        text += line + b"\n"
    return bytes(text.rstrip(b"\n"))


def _table_records(file: Input, recipe: Recipe) -> Iterator[tuple[str, Any]]:
    from ..table.formats import text_records  # Plain text should not wait for Arrow to load.

    return text_records(file, recipe, FIELDS)


def _documents(
    file: Input, records: Iterable[tuple[str, Any]], recipe: Recipe, skipped: Counter[str]
) -> Iterator[bytes]:
    target, fields = (recipe.role or "assistant").strip().lower(), [recipe.field] if recipe.field else FIELDS
    total, empty, silent, roles = 0, 0, 0, Counter[str]()
    for where, record in records:
        total += 1
        field, value = _field_of(record, fields, where)
        try:
            if isinstance(value, list):
                messages = CHAT.validate_python(value)
                document = _chat(messages, target)
            else:
                messages, document = [], _tidy(value or "").encode()
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, (field, *fault["loc"][:2])))
            raise DatasetError(f"{where}: {key}: {fault['msg']}") from None
        except UnicodeEncodeError:
            raise DatasetError(f"{where}: {field} holds half of a surrogate pair, which is no text") from None
        if document:
            yield document
        elif messages:
            silent += 1
            roles.update(brief(message.role) for message in messages if len(roles) < 1000)
        else:
            empty += 1
    seen = listed([role for role, _ in roles.most_common(MOST_ROLES)])
    causes = {
        f"records of {file.name} with no text": empty,
        f"chats of {file.name} in which `{target}` says nothing (their roles are {seen})": silent,
    }
    if 2 * (empty + silent) > total:
        counts = " and ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
        advice = "mend the roles, or name the one to predict with --role" if silent else "check --field"
        raise DatasetError(f"most of {total:,} records have nothing to predict: {counts}; {advice}")
    skipped.update(causes)


def _field_of(record: Any, fields: Iterable[str], where: str) -> tuple[str, str | list[Any] | None]:
    if isinstance(record, str):
        return "the text", record
    if not isinstance(record, dict):
        raise DatasetError(f"{where} is neither an object nor a string")
    if not (present := [field for field in fields if field in record]):
        wanted = " or ".join(f'"{field}"' for field in fields)
        raise DatasetError(
            f"{where} has no {wanted}, but {listed(list(map(brief, record))[:20]) or 'nothing'}; "
            "name the text with --field, or what a table is to predict with --label"
        )
    field = next((field for field in present if record[field] is not None), present[0])
    if not isinstance(record[field], str | list | None):
        raise DatasetError(f"{where}: {field}: this must be a string, or a list of messages")
    return field, record[field]


def _chat(messages: list[ChatMessage], target: str) -> bytes:
    """Each turn is `role:`, a newline and its content. Empty if the target role says nothing."""
    runs = ["", ""]
    for place, message in enumerate(messages):
        role = message.role.strip().lower()
        runs[-1] += f"\n{role}:\n" if place else f"{role}:\n"
        if role == target and message.text:
            runs += [message.text, ""]
        else:
            runs[-1] += message.text
    if len(runs) == 2:
        return b""
    return SWITCH.join(run.encode() for run in runs).removesuffix(SWITCH)
