"""The earlier runs that a sheet would repeat."""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from sqlalchemy import select

from keepgate.sheet.model import load_sheet
from keepgate.sheet.sameness import Alike, Training, trainings
from keepgate_service.context import Db
from keepgate_service.models import Dataset, Release, Revision, StagedSheet
from keepgate_service.states import UNSTARTED
from keepgate_service.store.reviews import same_data
from keepgate_service.store.sheets import CURRENT_REVISION, definition_of, release_of

# Each of them needed a release, so no lab can push one out of view by itself.
MOST_SHEETS_COMPARED = 2000
MOST_REPEATS = 100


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
    began = Release.used_at < release.used_at if release and release.used_at else Release.used_at.is_not(None)
    datasets = select(Dataset.name).where(Dataset.digest.in_(same_data(db, sheet.dataset)))
    earlier = (
        select(StagedSheet.name, Revision.canonical)
        .join(Revision, CURRENT_REVISION)
        .join(Release, Release.sheet == StagedSheet.name)
        .where(began, StagedSheet.dataset.in_(datasets))
        .order_by(StagedSheet.id.desc())
    )
    ours = Alike(trainings(definition_of(db, sheet)))
    found = (
        Repeat(name, theirs.arm, sorted(each.arm for each in alike))
        for name, canonical in db.execute(earlier.limit(MOST_SHEETS_COMPARED))
        for theirs in _trainings(canonical)
        if (alike := ours.to(theirs))
    )
    return list(islice(found, MOST_REPEATS))
