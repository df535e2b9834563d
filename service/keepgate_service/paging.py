"""Keyset paging: a page costs the same wherever it is in a list, and rows added meanwhile shift nothing."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter
from sqlalchemy import Select, tuple_
from sqlalchemy.orm import InstrumentedAttribute

from keepgate_service.context import Db
from keepgate_service.errors import Invalid
from keepgate_service.fields import MAX_ID, Phrase

Position = tuple[list[Phrase], Annotated[int, Field(ge=0, le=MAX_ID)]]

MAX_LIMIT = 1000
_POSITION = TypeAdapter[Position](Position)


class Paging(BaseModel):
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    cursor: Phrase | None = None
    order: Literal["newest", "oldest"] | None = None


class Page[Item](BaseModel):
    items: list[Item]
    next_cursor: str | None


def page(
    db: Db,
    query: Select[Any],
    key: InstrumentedAttribute[int],
    paging: Paging,
    sort: str | None = None,
    columns: Sequence[InstrumentedAttribute[str]] = (),
) -> tuple[Sequence[Any], str | None]:
    """One page of a query's models or rows, newest first by default, and the next page's cursor.

    `sort` names a text column of the key's table to order by first, unless other `columns` of the rows stand
    for it. A `-` before it reverses the order.
    """
    if sort and not columns:
        columns = [getattr(key.class_, sort.removeprefix("-"))]
    descending = sort.startswith("-") if sort else paging.order != "oldest"
    if paging.cursor:
        here, last = tuple_(*columns, key), _read_cursor(paging.cursor, len(columns))
        query = query.where(here < last if descending else here > last)
    order = [each.desc() if descending else each for each in (*columns, key)]
    result = db.execute(query.order_by(*order).limit(paging.limit + 1))
    rows = result.scalars().all() if len(result.keys()) == 1 else result.all()
    if len(rows) <= paging.limit:
        return rows, None
    final = rows[paging.limit - 1]
    position = [getattr(final, column.key) for column in columns], getattr(final, key.key)
    return rows[: paging.limit], base64.urlsafe_b64encode(_POSITION.dump_json(position)).decode()


def _read_cursor(cursor: str, columns: int) -> tuple[str | int, ...]:
    with suppress(ValueError):
        values, number = _POSITION.validate_json(base64.urlsafe_b64decode(cursor))
        if len(values) == columns:
            return *values, number
    raise Invalid("`cursor` must be the `next_cursor` of an earlier page, in the same order")
