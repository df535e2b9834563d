"""Datasets, the rows that they share, and which sheet has each sealed slice."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from keepgate_service.models.base import Base, Key, Serial, Unique


class Dataset(Base):
    __tablename__ = "datasets"
    id: Mapped[Serial]
    name: Mapped[Unique]
    digest: Mapped[str]
    manifest: Mapped[str]
    added_by: Mapped[str]
    added_at: Mapped[datetime]


class SplitOverlap(Base):
    """A `keepgate.freshness.Overlap`."""

    __tablename__ = "split_overlaps"
    split: Mapped[Key]
    other: Mapped[str] = mapped_column(primary_key=True, index=True)
    is_readable: Mapped[bool] = mapped_column(primary_key=True)
    rows: Mapped[int]
    shared: Mapped[int]


class Survey(Base):
    """The datasets, by digest, whose overlaps with one another are known."""

    __tablename__ = "surveys"
    dataset: Mapped[Key]


class Vouch(Base):
    """The datasets, by digest, that the owner has vouched for."""

    __tablename__ = "vouches"
    dataset: Mapped[Key]


class SliceUse(Base):
    __tablename__ = "slice_uses"
    slice: Mapped[Key]
    sheet: Mapped[str] = mapped_column(index=True)
    opened_at: Mapped[datetime | None]
