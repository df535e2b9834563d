"""Finding a sheet, and what belongs to it."""

from collections.abc import Collection, Sequence

from sqlalchemy import bindparam, select

from keepgate import signing
from keepgate.sheet.model import Sheet, load_sheet
from keepgate_service.context import Db, once_per_read, once_per_transaction
from keepgate_service.errors import NotFound
from keepgate_service.models import Release, Revision, StagedSheet, Tag
from keepgate_service.states import SheetState
from keepgate_service.store.faults import clear_fault
from keepgate_service.store.missing import not_found

CURRENT_REVISION = (Revision.sheet == StagedSheet.name) & (Revision.number == StagedSheet.revision)
_SHEET = select(StagedSheet).where(StagedSheet.name == bindparam("name"))
_RELEASE = select(Release).where(Release.sheet == bindparam("name"), Release.voided.is_(None))
_REVISION = select(Revision).where(
    Revision.sheet == bindparam("name"), Revision.number == bindparam("number")
)
_CURRENT = (
    select(Revision.canonical)
    .where(Revision.sheet == bindparam("name"))
    .order_by(Revision.number.desc())
    .limit(1)
)
_CANONICALS = (
    select(StagedSheet.name, Revision.canonical)
    .join(Revision, CURRENT_REVISION)
    .where(StagedSheet.name.in_(bindparam("names")))
)
_TAGS = select(Tag.tag).where(Tag.sheet == bindparam("name")).order_by(Tag.tag)


def sheet_named(db: Db, name: str) -> StagedSheet | None:
    return db.scalar(_SHEET, {"name": name})


@once_per_transaction
def find_sheet(db: Db, name: str) -> StagedSheet:
    if sheet := sheet_named(db, name):
        return sheet
    raise not_found(db, "sheet", name, select(StagedSheet.name).order_by(StagedSheet.id.desc()))


def find_revision(db: Db, sheet: StagedSheet, number: int) -> Revision:
    if found := db.peek(_REVISION, name=sheet.name, number=number):
        return found[0]
    raise NotFound(f"{sheet.name} has no revision {number}; its latest is {sheet.revision}")


@once_per_read
def definition_named(db: Db, name: str) -> Sheet:
    """What the sheet's current revision says."""
    return load_sheet(db.ask(_CURRENT, name=name).scalar_one())


def definition_of(db: Db, sheet: StagedSheet) -> Sheet:
    return _definition(db, sheet.name, sheet.revision)


@once_per_transaction
def _definition(db: Db, name: str, _current_revision: int) -> Sheet:
    return definition_named(db, name)


def canonicals_of(db: Db, names: Collection[str]) -> dict[str, str]:
    """The stored text of each sheet's current revision."""
    return dict(db.ask(_CANONICALS, names=list(names)).all())


@once_per_read
def tags_of(db: Db, name: str) -> Sequence[str]:
    return db.ask(_TAGS, name=name).scalars().all()


@once_per_read
def release_of(db: Db, name: str) -> Release | None:
    """The release that stands, used or not."""
    return db.scalar(_RELEASE, {"name": name})


def move(db: Db, sheet: StagedSheet, state: SheetState) -> None:
    sheet.state, sheet.changed_at = state, db.now
    clear_fault(sheet)


@once_per_transaction
def used_release(db: Db, name: str) -> Release:
    """The release of a sheet whose runs have started."""
    release = release_of(db, name)
    assert release
    return release


def terms_of(release: Release) -> signing.Release:
    return signing.SignedRelease.model_validate_json(release.signed).release
