"""Keyset paging: a page costs the same wherever it is in a list, and rows added meanwhile shift nothing."""

import base64
from collections.abc import Sequence
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, TypeAdapter
from sqlalchemy import Select, tuple_
from sqlalchemy.orm import InstrumentedAttribute

from keepgate_service.context import Db
from keepgate_service.errors import Invalid
from keepgate_service.fields import MAX_ID, Phrase

Item = TypeVar("Item")

MAX_LIMIT = 1000
_POSITION: TypeAdapter[tuple[str, int]] = TypeAdapter(tuple[Phrase, Annotated[int, Field(ge=0, le=MAX_ID)]])


class Paging(BaseModel):
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    cursor: Phrase | None = None
    order: Literal["newest", "oldest"] | None = None


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None


def page(
    db: Db, query: Select[Any], key: InstrumentedAttribute[int], paging: Paging, sort: str | None = None
) -> tuple[Sequence[Any], str | None]:
    """One page of a query's models or rows, newest first by default, and the next page's cursor.

    `sort` names a text column of the key's table to order by first; a `-` before it reverses the order.
    """
    column = getattr(key.class_, sort.removeprefix("-")) if sort else None
    descending = sort.startswith("-") if sort else paging.order != "oldest"
    if paging.cursor:
        value, number = _read_cursor(paging.cursor)
        here: Any = key if column is None else tuple_(column, key)
        last: Any = number if column is None else (value, number)
        query = query.where(here < last if descending else here > last)
    order = [each.desc() if descending else each for each in (column, key) if each is not None]
    result = db.execute(query.order_by(*order).limit(paging.limit + 1))
    rows = result.scalars().all() if len(result.keys()) == 1 else result.all()
    if len(rows) <= paging.limit:
        return rows, None
    final = rows[paging.limit - 1]
    position = ("" if column is None else getattr(final, column.key), getattr(final, key.key))
    return rows[: paging.limit], base64.urlsafe_b64encode(_POSITION.dump_json(position)).decode()


def _read_cursor(cursor: str) -> tuple[str, int]:
    try:
        return _POSITION.validate_json(base64.urlsafe_b64decode(cursor))
    except ValueError:
        raise Invalid("`cursor` must be the `next_cursor` of an earlier page") from None
