"""Sheets, with their revisions, reviews, releases, holds and verdicts."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Index, false
from sqlalchemy.orm import Mapped, mapped_column, validates

from keepgate_service.models.base import (
    BYTEWISE,
    NO_VERDICT,
    Base,
    Key,
    Serial,
    SheetKey,
    SheetName,
    Unique,
    listed_by,
    partial_index,
)
from keepgate_service.states import SHEET_MOVES, checked_move


class LabFile(Base):
    """A file that a lab uploaded for a sheet to pin."""

    __tablename__ = "lab_files"
    digest: Mapped[Key]


class StagedSheet(Base):
    """Where a sheet stands, with what lists need of its current revision."""

    __tablename__ = "sheets"
    __table_args__ = listed_by("state", "lab", "verdict", "dataset")
    id: Mapped[Serial]
    name: Mapped[Unique]
    lab: Mapped[str]
    state: Mapped[str]
    revision: Mapped[int]
    digest: Mapped[str]
    trainer: Mapped[str]
    dataset: Mapped[str]
    device: Mapped[str]
    rehearsal: Mapped[bool] = mapped_column(server_default=false())
    parent: Mapped[str | None] = mapped_column(index=True)
    after: Mapped[str | None] = mapped_column(index=True)
    verdict: Mapped[str] = mapped_column(default=NO_VERDICT)
    seconds: Mapped[float] = mapped_column(default=0)
    usd: Mapped[Decimal] = mapped_column(default=Decimal(0))
    confirm_failures: Mapped[int] = mapped_column(default=0, index=True)
    slice_scored: Mapped[bool] = mapped_column("confirmed", default=False)
    arms_judged: Mapped[int | None]
    standing: Mapped[str | None]
    is_ranked: Mapped[bool] = mapped_column(default=False, server_default=false(), index=True)
    """Whether its scores are in `run_scores` and `arm_scores`."""
    is_overrun_told: Mapped[bool] = mapped_column(default=False, server_default=false())
    judge_after: Mapped[int | None]
    """While the sheet waits to be judged, the ledger entry after which it began to."""
    fault: Mapped[str | None]
    """What the service last failed to do for the sheet, until the sheet moves on."""
    fault_at: Mapped[datetime | None]
    to_score: Mapped[list[Any] | None]
    """The ids of the runs whose models go on to the fresh slice."""
    staged_at: Mapped[datetime]
    changed_at: Mapped[datetime]
    cost: Mapped[dict[str, Any]]
    question: Mapped[str]
    repeats: Mapped[list[Any] | None] = mapped_column(deferred=True)
    """The earlier runs that it repeats, as they stood when it was staged, and then when its own began."""

    @validates("state")
    def _move(self, _: str, state: str) -> str:
        return checked_move(SHEET_MOVES, f"the sheet {self.name}", self.state, state)


class Revision(Base):
    __tablename__ = "revisions"
    sheet: Mapped[SheetKey]
    number: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str]
    author: Mapped[str]
    reason: Mapped[str | None]
    at: Mapped[datetime]
    canonical: Mapped[str]
    written: Mapped[str | None]
    """The file as it was staged, with any keys that it inherits. Release 0.1.0 kept none."""
    fitness: Mapped[dict[str, Any]]


class Tag(Base):
    __tablename__ = "tags"
    sheet: Mapped[SheetKey]
    tag: Mapped[str] = mapped_column(primary_key=True, index=True)


class ArmSetting(Base):
    """The current revision's configs, a row for each value, for searching."""

    __tablename__ = "arm_settings"
    __table_args__ = (Index(None, "setting", "sheet", "arm"),)
    sheet: Mapped[SheetKey]
    arm: Mapped[Key]
    setting: Mapped[str] = mapped_column(BYTEWISE, primary_key=True)
    """As `arm_settings.stored_form` gives it."""


class Review(Base):
    __tablename__ = "reviews"
    __table_args__ = (
        partial_index("an_invite_reviews_once", "reviewer", "invited_by IS NOT NULL", unique=True),
        *listed_by("verdict"),
    )
    id: Mapped[Serial]
    sheet: Mapped[SheetName] = mapped_column(index=True)
    revision: Mapped[int]
    digest: Mapped[str]
    reviewer: Mapped[str]
    invited_by: Mapped[str | None]
    verdict: Mapped[str]
    measures: Mapped[str]
    computable: Mapped[str]
    reachable: Mapped[str]
    timely: Mapped[str]
    at: Mapped[datetime]
    entry_hash: Mapped[str]


class Release(Base):
    __tablename__ = "releases"
    __table_args__ = (partial_index("a_sheet_is_released_once", "sheet", "voided IS NULL", unique=True),)
    id: Mapped[Serial]
    sheet: Mapped[SheetName]
    nonce: Mapped[Unique]
    signed: Mapped[str]
    by: Mapped[str]
    at: Mapped[datetime]
    entry: Mapped[int]
    expires: Mapped[datetime]
    used_at: Mapped[datetime | None]
    voided: Mapped[str | None]


class Hold(Base):
    """Active holds only; the ledger remembers the others."""

    __tablename__ = "holds"
    name: Mapped[Key]
    tag: Mapped[str]
    reason: Mapped[str | None]
    placed_by: Mapped[str]
    placed_at: Mapped[datetime]
    entry: Mapped[int]


class StoredJudgement(Base):
    """A verdict with each rule's result, kept so that reading a sheet recomputes nothing."""

    __tablename__ = "judgements"
    entry: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    sheet: Mapped[SheetName] = mapped_column(index=True)
    judgement: Mapped[str]
