"""The column types and indexes that the tables share."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    text,
)
from sqlalchemy.orm import DeclarativeBase, mapped_column

# Not NULL, so that lists can be sorted and paged by verdict in one way on both databases.
NO_VERDICT = ""
# Text that both databases order by its bytes, whatever their locale.
BYTEWISE = Text().with_variant(Text(collation="C"), "postgresql")


class Moment(TypeDecorator[datetime]):
    """Stored as UTC without a zone, since SQLite would drop one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Money(TypeDecorator[Decimal]):
    """Stored in billionths of a dollar, so that sums are exact on both databases."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> int | None:
        return None if value is None else round(value.scaleb(9))

    def process_result_value(self, value: int | None, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value).scaleb(-9)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "%(table_name)s_pk",
            "fk": "%(table_name)s_%(column_0_name)s_fk",
            "uq": "%(table_name)s_%(column_0_N_name)s_unique",
            "ix": "%(table_name)s_by_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        datetime: Moment,
        Decimal: Money,
        dict[str, Any]: JSON,
        list[Any]: JSON,
    }


Serial = Annotated[int, mapped_column(primary_key=True)]
Key = Annotated[str, mapped_column(primary_key=True)]
Unique = Annotated[str, mapped_column(unique=True)]
Seconds = Annotated[float, mapped_column(default=0, server_default="0")]
SheetName = Annotated[str, mapped_column(ForeignKey("sheets.name"))]
SheetKey = Annotated[str, mapped_column(ForeignKey("sheets.name"), primary_key=True)]
RunKey = Annotated[int, mapped_column(ForeignKey("runs.id"), primary_key=True)]


def partial_index(name: str, column: str, where: str, *, unique: bool) -> Index:
    return Index(name, column, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


def listed_by(*columns: str) -> tuple[Index, ...]:
    return tuple(Index(None, column, "id") for column in columns)
