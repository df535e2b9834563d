"""A sheet's reviews, and what else bears on them: the sheets that it builds on, and earlier rejections."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import Select, bindparam, func, select

from keepgate.entries.sheets import Reviewed
from keepgate.ledger import Kind, read_entry
from keepgate.sheet.model import load_sheet
from keepgate.sheet.sameness import Experiment, experiment
from keepgate_service.context import Db, once_per_read
from keepgate_service.models import Dataset, LedgerEntry, Review, Revision, StagedSheet
from keepgate_service.store.datasets import manifest_for
from keepgate_service.store.ledger import read_data
from keepgate_service.store.sheets import CURRENT_REVISION, definition_named, definition_of, release_of
from keepgate_service.store.slices import overlapping_panels


@dataclass(frozen=True)
class GivenReview:
    row: Review
    entry: int
    line: str

    @property
    def format(self) -> int:
        return read_entry(self.line.encode()).format

    @property
    def said(self) -> Reviewed:
        return read_data(self.line, Reviewed)


@dataclass(frozen=True)
class Rejection:
    """A NOT_FIT on an earlier revision of a sheet, or on another that trains the same on the same data."""

    review: GivenReview
    lab: str
    needs_answer: bool
    """It was of the same experiment: the bars are the same too."""


def _with_entries() -> Select[Review, int, str]:
    reviews = select(Review, LedgerEntry.seq, LedgerEntry.line).select_from(Review)
    return reviews.join(LedgerEntry, LedgerEntry.hash == Review.entry_hash).order_by(Review.id)


_GIVEN = _with_entries().where(Review.sheet == bindparam("name"))
_REJECTED = (
    _with_entries()
    .add_columns(Revision.canonical, Revision.author)
    .join(Revision, (Revision.sheet == Review.sheet) & (Revision.number == Review.revision))
    .where(Review.verdict == "NOT_FIT", Review.digest != bindparam("digest"))
)
# Adding "" keeps SQLite from going through every sheet's staging by the index of kinds.
_LAST_STAGED = select(func.max(LedgerEntry.seq)).where(
    LedgerEntry.sheet == bindparam("name"), LedgerEntry.kind + "" == Kind.STAGED
)
_DIGESTS = select(Dataset.digest).where(Dataset.name.in_(bindparam("names")))


def _given(row: Any) -> GivenReview:
    return GivenReview(row, row.seq, row.line)


@once_per_read
def given_reviews(db: Db, sheet: StagedSheet) -> list[GivenReview]:
    return list(map(_given, db.ask(_GIVEN, name=sheet.name)))


@lru_cache(maxsize=1024)
def _experiment(canonical: str, lab: str) -> Experiment:
    return experiment(load_sheet(canonical), lab)


def same_data(db: Db, dataset: str) -> Sequence[str]:
    """The digests of the datasets on which an experiment is the same as on this one."""
    names = overlapping_panels(db, manifest_for(db, dataset))
    return db.ask(_DIGESTS, names=names).scalars().all()


@once_per_read
def rejections_of(db: Db, sheet: StagedSheet) -> list[Rejection]:
    rows = db.ask(_REJECTED, digest=sheet.digest).all()
    if not rows:
        return []
    ours = _experiment(definition_of(db, sheet).canonical.decode(), sheet.lab)
    found, datasets = [], same_data(db, sheet.dataset)
    for row in rows:
        theirs = _experiment(row.canonical, row.author)
        is_alike = theirs.dataset in datasets and ours.trains_as(theirs)
        if is_alike or row.sheet == sheet.name:
            found.append(Rejection(_given(row), row.author, is_alike and ours.is_same_as(theirs)))
    return found


def built_on(db: Db, name: str, as_of: int | None = None) -> list[str]:
    """The sheets that this one builds on, and so on, as far as those whose runs had begun by that entry."""
    found = [name]
    for each in found:
        release = each != name and release_of(db, each)
        if not (release and release.used_at and (as_of is None or release.entry < as_of)):
            found += sorted(definition_named(db, each).builds_on.difference(found))
    return found[1:]


def building_on(db: Db, name: str) -> list[StagedSheet]:
    """The sheets that build on this one, directly or through others."""
    names, found = [name], []
    for each in names:
        mentions = Revision.canonical.contains(f'"{each}"', autoescape=True)
        for sheet in db.scalars(select(StagedSheet).join(Revision, CURRENT_REVISION).where(mentions)).all():
            if sheet.name not in names and each in definition_of(db, sheet).builds_on:
                names.append(sheet.name)
                found.append(sheet)
    return found


def last_staged(db: Db, name: str) -> int:
    """The entry that staged the sheet's current revision."""
    return db.ask(_LAST_STAGED, name=name).scalar_one()
