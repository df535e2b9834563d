"""The earlier runs that a sheet would repeat."""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from sqlalchemy import bindparam, select

from keepgate.sheet.model import load_sheet
from keepgate.sheet.sameness import Alike, Training, trainings
from keepgate_service.context import Db
from keepgate_service.models import Release, Revision, StagedSheet
from keepgate_service.states import UNSTARTED
from keepgate_service.store.datasets import manifest_for
from keepgate_service.store.sheets import CURRENT_REVISION, definition_of, release_of
from keepgate_service.store.slices import overlapping_panels

# Each of them needed a release, so no lab can push one out of view by itself.
MOST_SHEETS_COMPARED = 2000
MOST_REPEATS = 100

_BEGUN = (
    select(StagedSheet.name, Revision.canonical)
    .join(Revision, CURRENT_REVISION)
    .join(Release, Release.sheet == StagedSheet.name)
    .where(Release.used_at.is_not(None), StagedSheet.dataset.in_(bindparam("datasets")))
    .order_by(StagedSheet.id.desc())
    .limit(MOST_SHEETS_COMPARED)
)


class Repeat(NamedTuple):
    sheet: str
    arm: str
    arms: list[str]
    """Ours that train the same."""


@lru_cache(maxsize=MOST_SHEETS_COMPARED)
def _trainings(canonical: str) -> list[Training]:
    return trainings(load_sheet(canonical))


def repeats_of(db: Db, sheet: StagedSheet) -> list[Repeat]:
    """Newest first, from the sheets on the same data whose runs began before this one's did."""
    if sheet.state not in UNSTARTED and sheet.repeats is not None:
        return [Repeat(*each) for each in sheet.repeats]
    release = release_of(db, sheet.name)
    query = _BEGUN.where(Release.used_at < release.used_at) if release and release.used_at else _BEGUN
    earlier = db.ask(query, datasets=overlapping_panels(db, manifest_for(db, sheet.dataset))).all()
    ours = Alike(trainings(definition_of(db, sheet)))
    found = (
        Repeat(name, theirs.arm, sorted(each.arm for each in alike))
        for name, canonical in earlier
        for theirs in _trainings(canonical)
        if (alike := ours.to(theirs))
    )
    return list(islice(found, MOST_REPEATS))
