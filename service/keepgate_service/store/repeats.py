"""The earlier runs that a sheet would repeat."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from sqlalchemy import Select, bindparam, select

from keepgate.ledger import Kind
from keepgate.sheet.model import Sheet, load_sheet
from keepgate.sheet.sameness import Alike, Training, trainings
from keepgate_service.context import Db
from keepgate_service.models import LedgerEntry, Release, StagedSheet
from keepgate_service.states import STARTED
from keepgate_service.store.datasets import manifest_for
from keepgate_service.store.reviews import last_staged
from keepgate_service.store.sheets import canonicals_of, definition_of, used_release
from keepgate_service.store.slices import overlapping_panels

# Each of them needed a release, so no lab can push one out of view by itself.
MOST_SHEETS_COMPARED = 2000
MOST_REPEATS = 100

_BEGUN = (
    select(StagedSheet.name, StagedSheet.digest)
    .where(StagedSheet.state.in_(STARTED), StagedSheet.dataset.in_(bindparam("datasets")))
    .order_by(StagedSheet.id.desc())
    .limit(MOST_SHEETS_COMPARED)
)
_NOTED = select(StagedSheet.repeats).where(StagedSheet.name == bindparam("name"))
_CLAIMED_SINCE = (
    select(LedgerEntry.sheet)
    .where(LedgerEntry.kind == Kind.CLAIMED, LedgerEntry.seq > bindparam("entry"))
    .limit(MOST_SHEETS_COMPARED + 1)
)


class Repeat(NamedTuple):
    sheet: str
    arm: str
    arms: list[str]
    """Ours that train the same."""


def _trainings(db: Db, digests: Mapping[str, str]) -> Mapping[str, list[Training]]:
    """By digest, for these sheets and maybe others. A process reads each sheet once."""
    known = db.service.trainings
    if len(known) > 2 * MOST_SHEETS_COMPARED:
        known = db.service.trainings = {}
    if unread := [name for name, digest in digests.items() if digest not in known]:
        for name, canonical in canonicals_of(db, unread).items():
            known[digests[name]] = trainings(load_sheet(canonical))
    return known


def repeats_of(db: Db, sheet: StagedSheet) -> list[Repeat]:
    """Newest first, from the sheets on the same data whose runs began before this one's did."""
    if (stored := db.ask(_NOTED, name=sheet.name).scalar()) is not None:
        noted = [Repeat(*each) for each in stored]
        if sheet.state in STARTED:
            return noted
        return brought_up_to_date(db, definition_of(db, sheet), noted, last_staged(db, sheet.name))
    # Earlier releases did not note a sheet's repeats when it was staged, and 0.1 not when its runs began.
    if sheet.state not in STARTED:
        return all_repeats(db, definition_of(db, sheet))
    sooner = select(Release.sheet).where(Release.used_at < used_release(db, sheet.name).used_at)
    return _among(db, definition_of(db, sheet), _BEGUN.where(StagedSheet.name.in_(sooner)))


def all_repeats(db: Db, sheet: Sheet) -> list[Repeat]:
    return _among(db, sheet, _BEGUN)


def brought_up_to_date(db: Db, sheet: Sheet, noted: Sequence[Repeat], entry: int) -> list[Repeat]:
    """From the repeats as they stood at a ledger entry. Only the sheets claimed since are compared."""
    if not (claimed := db.ask(_CLAIMED_SINCE, entry=entry).scalars().all()):
        return list(noted)
    if len(claimed) > MOST_SHEETS_COMPARED:
        return all_repeats(db, sheet)
    later = _among(db, sheet, _BEGUN.where(StagedSheet.name.in_(claimed)))
    return list({(each.sheet, each.arm): each for each in chain(later, noted)}.values())[:MOST_REPEATS]


def _among(db: Db, sheet: Sheet, begun: Select[str, str]) -> list[Repeat]:
    earlier = dict(db.ask(begun, datasets=overlapping_panels(db, manifest_for(db, sheet.dataset))).all())
    ours, known = Alike(trainings(sheet)), _trainings(db, earlier)
    found = (
        Repeat(name, theirs.arm, sorted(each.arm for each in alike))
        for name, digest in earlier.items()
        for theirs in known[digest]
        if (alike := ours.to(theirs))
    )
    return list(islice(found, MOST_REPEATS))
