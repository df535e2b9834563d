"""Keyset paging: a page costs the same wherever it is in a list, and rows added meanwhile shift nothing."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter
from sqlalchemy import Label, Select, SQLColumnExpression, tuple_
from sqlalchemy.orm import InstrumentedAttribute

from keepgate_service.context import Db
from keepgate_service.errors import Invalid
from keepgate_service.fields import MAX_ID, Phrase

Position = tuple[list[Phrase | FiniteFloat], Annotated[int, Field(ge=0, le=MAX_ID)]]

MAX_LIMIT = 1000
# Room for a sheet's and an arm's name, and a setting of 256 characters at up to 6 bytes each in JSON.
LONGEST_CURSOR = 4096
_POSITION = TypeAdapter[Position](Position)


class Paging(BaseModel):
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    cursor: str | None = Field(None, max_length=LONGEST_CURSOR)
    order: Literal["newest", "oldest"] | None = None


class Page[Item](BaseModel):
    items: list[Item]
    next_cursor: str | None


class Stretch(NamedTuple):
    """A stretch of a list, ordered by `columns` and its key. Its columns' types tell it from the others."""

    query: Select[Any]
    columns: Sequence[SQLColumnExpression[Any]] = ()
    key: SQLColumnExpression[int] | None = None
    """A joined table's copy of the list's key, if that table's index has the order."""


def ordered(part: Stretch, key: SQLColumnExpression[int], descending: bool) -> Select[Any]:
    return part.query.order_by(*(each.desc() if descending else each for each in _position(part, key)))


def _position(part: Stretch, key: SQLColumnExpression[int]) -> list[SQLColumnExpression[Any]]:
    return [*part.columns, key if part.key is None else part.key]


def page(
    db: Db, query: Select[Any], key: InstrumentedAttribute[int], paging: Paging, sort: str | None = None
) -> tuple[Sequence[Any], str | None]:
    """One page of a query's plain rows, newest first by default, and the next page's cursor.

    `sort` names a text column of the key's table to order by first. A `-` before it reverses the order.
    """
    columns = [getattr(key.class_, sort.removeprefix("-"))] if sort else []
    descending = sort.startswith("-") if sort else paging.order != "oldest"
    return page_of_parts(db, [Stretch(query, columns)], key, paging, descending)


def page_of_parts(
    db: Db, parts: Sequence[Stretch], key: InstrumentedAttribute[int], paging: Paging, descending: bool
) -> tuple[list[Any], str | None]:
    """One page of rows from parts that follow one another. Each row ends with its position in its part."""
    first, last = _read_cursor(paging.cursor, parts) if paging.cursor else (0, None)
    rows: list[tuple[Any, int]] = []
    for part in parts[first:]:
        position = _position(part, key)
        # Ordered by their labels, so that the database works each column out once.
        labels: list[Label[Any]] = [each.label(None) for each in position]
        query = ordered(Stretch(part.query, labels[:-1]), labels[-1], descending).add_columns(*labels)
        if last:
            query, last = (
                query.where(tuple_(*position) < last if descending else tuple_(*position) > last),
                None,
            )
        rows += [(row, len(position)) for row in db.ask(query.limit(paging.limit + 1 - len(rows)))]
        if len(rows) > paging.limit:
            final, size = rows[paging.limit - 1]
            cursor = _POSITION.dump_json((list(final[-size:-1]), final[-1]))
            return [row for row, _ in rows[:-1]], base64.urlsafe_b64encode(cursor).decode()
    return [row for row, _ in rows], None


def _read_cursor(cursor: str, parts: Sequence[Stretch]) -> tuple[int, tuple[str | float, ...]]:
    """Which part it is in, and where."""
    with suppress(ValueError):
        values, number = _POSITION.validate_json(base64.urlsafe_b64decode(cursor))
        for place, part in enumerate(parts):
            if list(map(type, values)) == [each.label(None).type.python_type for each in part.columns]:
                return place, (*values, number)
    raise Invalid("`cursor` must be the `next_cursor` of an earlier page, in the same order")
