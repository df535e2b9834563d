"""The earlier runs that a sheet would repeat."""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from sqlalchemy import bindparam, select

from keepgate.sheet.model import load_sheet
from keepgate.sheet.sameness import Alike, Training, trainings
from keepgate_service.context import Db
from keepgate_service.models import Release, StagedSheet
from keepgate_service.states import STARTED, UNSTARTED
from keepgate_service.store.datasets import manifest_for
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
    if sheet.state not in UNSTARTED and sheet.repeats is not None:
        return [Repeat(*each) for each in sheet.repeats]
    query = _BEGUN
    if sheet.state in STARTED:
        # Keepgate 0.1 did not note a sheet's repeats when its runs began.
        sooner = select(Release.sheet).where(Release.used_at < used_release(db, sheet.name).used_at)
        query = query.where(StagedSheet.name.in_(sooner))
    earlier = dict(db.ask(query, datasets=overlapping_panels(db, manifest_for(db, sheet.dataset))).all())
    ours, known = Alike(trainings(definition_of(db, sheet))), _trainings(db, earlier)
    found = (
        Repeat(name, theirs.arm, sorted(each.arm for each in alike))
        for name, digest in earlier.items()
        for theirs in known[digest]
        if (alike := ours.to(theirs))
    )
    return list(islice(found, MOST_REPEATS))
