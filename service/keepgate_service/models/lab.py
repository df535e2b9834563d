"""The ledger, the members and the owner's keys."""

from datetime import datetime
from typing import Any

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from keepgate_service.models.base import Base, Key, Serial, Unique


class LedgerEntry(Base):
    __tablename__ = "ledger"
    __table_args__ = (Index(None, "sheet", "seq"), Index(None, "kind", "seq"))
    seq: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    hash: Mapped[Unique]
    prev: Mapped[Unique]
    kind: Mapped[str]
    sheet: Mapped[str | None]
    line: Mapped[str]


class Member(Base):
    __tablename__ = "members"
    id: Mapped[Serial]
    name: Mapped[Unique]
    role: Mapped[str]
    token_hash: Mapped[Unique]
    added_by: Mapped[str]
    added_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]
    sheet: Mapped[str | None]
    """The one sheet that an invited reviewer may read."""


class SignIn(Base):
    """A browser's session, or a one-time link to one. It ends with the token that it was made from."""

    __tablename__ = "sign_ins"
    secret_hash: Mapped[Key]
    token_hash: Mapped[str]
    is_link: Mapped[bool]
    expires: Mapped[datetime] = mapped_column(index=True)


class OwnerKey(Base):
    __tablename__ = "owner_keys"
    id: Mapped[Serial]
    link: Mapped[str]
    derivation: Mapped[dict[str, Any]]
    recovery_derivation: Mapped[dict[str, Any]]


class WrongSecret(Base):
    __tablename__ = "wrong_secrets"
    id: Mapped[Serial]
    member: Mapped[str]
    at: Mapped[datetime]
