"""What came before a sheet on its data, and each sheet's judgement with the standing that this gives it."""

import json
from collections.abc import Sequence

from sqlalchemy import bindparam, func, select

from keepgate.rules.explain import Judgement
from keepgate.rules.standing import Background, Tries, failed_before
from keepgate.rules.verdict import with_standing, with_words
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import Draw
from keepgate.structs import as_text, from_text
from keepgate_service.context import Db, once_per_read
from keepgate_service.fields import MAX_ID
from keepgate_service.models import Dataset, Run, SliceUse, StagedSheet, StoredJudgement
from keepgate_service.states import SheetState
from keepgate_service.store.ancestry import ancestors
from keepgate_service.store.datasets import manifest_for
from keepgate_service.store.inherited import known_seeds
from keepgate_service.store.sheets import definition_named
from keepgate_service.store.slices import sharing_held_out

_TRIES = (
    select(func.count(), func.sum(StagedSheet.arms_judged))
    .where(StagedSheet.dataset.in_(bindparam("datasets")), StagedSheet.state == SheetState.DECIDED)
    .where(StagedSheet.name != bindparam("name"))
)
_OPENED = StagedSheet.name.in_(select(SliceUse.sheet).where(SliceUse.opened_at.is_not(None)))
# Few sheets open a slice. Adding "" keeps SQLite from going through every sheet by another index.
_SPENDERS = (
    select(StagedSheet.name)
    .where(_OPENED, StagedSheet.name != bindparam("name"), StagedSheet.state + "" == SheetState.DECIDED)
    .where((StagedSheet.dataset + "").in_(bindparam("datasets")))
    .order_by(StagedSheet.id)
)
_SUPPLIERS = select(Dataset.added_by).where(Dataset.name.in_(bindparam("datasets")))
# A sheet's runs are made when the first is claimed, so their ids show which sheet began first.
_FIRST_RUN = select(func.min(Run.id)).where(Run.sheet == bindparam("name")).correlate(None)
_ON_THESE_SEEDS = (
    select(Run.sheet)
    .where(Run.dataset.in_(bindparam("datasets")), Run.seed.in_(bindparam("seeds")), Run.attempt > 0)
    .where(Run.trainer.in_(bindparam("trainers")) | Run.code_digest.in_(bindparam("digests")))
    .where(Run.id < func.coalesce(_FIRST_RUN.scalar_subquery(), MAX_ID))
    .limit(1)
)
_FIRST_ON_THESE_SEEDS = _ON_THESE_SEEDS.order_by(Run.id)
_LATEST = (
    select(StoredJudgement)
    .where(StoredJudgement.sheet == bindparam("name"))
    .order_by(StoredJudgement.entry.desc())
    .limit(1)
)


def background_of(db: Db, sheet: Sheet, before: int | None = None) -> Background:
    """Counting only the verdicts that came before the ledger entry `before`, if that is given."""
    datasets = sharing_held_out(db, manifest_for(db, sheet.dataset))
    tries, spent = _TRIES, _SPENDERS
    if before:
        in_time = StagedSheet.name.in_(select(StoredJudgement.sheet).where(StoredJudgement.entry < before))
        tries, spent = tries.where(in_time), spent.where(in_time)
    sheets, arms = db.ask(tries, datasets=datasets, name=sheet.name).one()
    spenders = db.ask(spent, datasets=datasets, name=sheet.name).scalars().all()
    return Background(
        Tries(sheets=sheets, arms=arms or 0, slices=len(spenders)),
        _seeds_seen(db, sheet, datasets),
        _failed_before(db, sheet, spenders),
        tuple(sorted(set(db.ask(_SUPPLIERS, datasets=datasets).scalars()))),
    )


def background_for_caveats(db: Db, sheet: Sheet) -> Background:
    """Without the tries, which take a look at every decided sheet."""
    datasets = sharing_held_out(db, manifest_for(db, sheet.dataset))
    spenders = db.ask(_SPENDERS, datasets=datasets, name=sheet.name).scalars().all()
    return Background(seeds_seen=_seeds_seen(db, sheet, datasets), failed=_failed_before(db, sheet, spenders))


def _failed_before(db: Db, sheet: Sheet, spenders: Sequence[str]) -> dict[str, str]:
    return failed_before(
        sheet, [(definition_named(db, name), _failed_on_slice(db, name)) for name in spenders]
    )


def _seeds_seen(db: Db, sheet: Sheet, datasets: list[str]) -> str | None:
    if isinstance(sheet.seeds, Draw) or not (seeds := known_seeds(db, sheet)):
        return None
    # Seeds may be picked for how the models that an arm starts from did, whatever trained those.
    starting = {sheet.arm(arm).start: arm for arm in sheet.arms}.values()
    makers = [sheet, *(earlier for arm in starting for earlier in ancestors(db, sheet, arm))]
    trainers, digests = zip(*{pair for each in makers for pair in each.code.items()}, strict=True)
    code = {"trainers": trainers, "digests": digests}
    wanted = {"name": sheet.name, "datasets": datasets, "seeds": seeds, **code}
    # Looking for the first would go through every run if there were none, which the index shows at once.
    return db.ask(_ON_THESE_SEEDS, **wanted).scalar() and db.ask(_FIRST_ON_THESE_SEEDS, **wanted).scalar()


def _failed_on_slice(db: Db, name: str) -> list[str]:
    judgement = json.loads(latest_judgement(db, name).judgement)
    scored = {rule["arm"] for rule in judgement["rules"] if rule["section"] == "fresh"}
    return [arm for arm in scored if judgement["arms"][arm]["verdict"] != "KEEP"]


@once_per_read
def latest_judgement(db: Db, name: str) -> StoredJudgement:
    """Of a sheet that has been decided at least once."""
    return db.peek(_LATEST, name=name)[0]


def judgement_text(db: Db, stored: StoredJudgement) -> str:
    """A verdict of format 1 was stored with no standing, and is given the one that its records support."""
    # This spares parsing it. No arm's name can look the same, since an arm's value is no list.
    if '"data_supplied_by":[' in stored.judgement:
        return stored.judgement
    sheet = definition_named(db, stored.sheet)
    judged = from_text(stored.judgement, Judgement)
    return as_text(with_words(with_standing(sheet, judged, background_of(db, sheet, stored.entry))))
