"""From a sheet's last record to its verdict, by way of a fresh slice if it asks for one.

The verdict is worked out from the ledger's own entries, by the code that the offline verifier uses.
"""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select, update

from keepgate.entries.runs import RunEnded
from keepgate.entries.verdicts import Confirmed, Decided, SliceScore
from keepgate.records import results_from, run_result
from keepgate.rules.explain import judge
from keepgate.rules.results import Results
from keepgate.rules.verdict import runs_to_confirm
from keepgate_service.context import Db
from keepgate_service.models import OPEN, Judgement, LedgerEntry, Run, SliceUse, StagedSheet, State
from keepgate_service.store.ledger import SERVICE, append, read_data
from keepgate_service.store.sheets import (
    definition_of,
    manifest_for,
    move,
    panel_baselines,
    terms_of,
    used_release,
)
from keepgate_service.store.slices import free_slice


def fresh_baselines(db: Db, sheet: StagedSheet) -> str:
    """The baselines of the sheet's slice. For a sealed one, read this only once it is opened."""
    manifest = manifest_for(db, sheet.dataset)
    if sheet.rehearsal:
        return db.service.blobs.read(manifest["practice"]["baselines"]).decode()
    digest = terms_of(used_release(db, sheet.name)).slice
    split = next(split for split in manifest["sealed"] if split["file"] == digest)
    return db.service.sealed.read(split["baselines"]).decode()


def results_of(db: Db, sheet: StagedSheet, confirmed: Sequence[SliceScore] = ()) -> Results:
    lines = (
        select(LedgerEntry.line).join(Run, Run.record_entry == LedgerEntry.seq).where(Run.sheet == sheet.name)
    )
    return results_from(
        definition_of(db, sheet).seeds_for(used_release(db, sheet.name).nonce),
        [run_result(read_data(line, RunEnded)) for line in db.scalars(lines.order_by(Run.id))],
        panel_baselines(db, manifest_for(db, sheet.dataset)),
        confirmed,
        fresh_baselines(db, sheet) if confirmed else None,
    )


def runs_to_score(db: Db, sheet: StagedSheet) -> Sequence[Run]:
    wanted = set(runs_to_confirm(definition_of(db, sheet), results_of(db, sheet)))
    runs = db.scalars(select(Run).where(Run.sheet == sheet.name).order_by(Run.id))
    return [run for run in runs if (run.arm, run.seed) in wanted]


def advance(db: Db, sheet: StagedSheet) -> None:
    """Move a running sheet on, if all of its runs have ended."""
    if db.scalar(select(Run.id).where(Run.sheet == sheet.name, Run.status.in_(OPEN)).limit(1)):
        return
    results = results_of(db, sheet)
    if not runs_to_confirm(definition_of(db, sheet), results):
        _decide(db, sheet, results)
    elif sheet.rehearsal or db.scalar(select(SliceUse.slice).where(SliceUse.sheet == sheet.name)):
        move(db, sheet, State.CONFIRMING)
        db.wake(sheet.device)
    else:
        # A restore voided its slice.
        conclude(db, SERVICE, sheet, [])


def conclude(db: Db, actor: str, sheet: StagedSheet, scores: list[SliceScore]) -> None:
    """End the confirming. With no scores the fresh rules are unknown, and nothing can KEEP."""
    data = Confirmed(slice=terms_of(used_release(db, sheet.name)).slice, scores=scores)
    append(db, actor, sheet.name, data)
    sheet.confirmed = bool(scores)
    _decide(db, sheet, results_of(db, sheet, scores))


def _decide(db: Db, sheet: StagedSheet, results: Results) -> None:
    judgement = judge(definition_of(db, sheet), results)
    entry = append(db, SERVICE, sheet.name, Decided(**judgement.model_dump(exclude={"rules"})))
    db.add(Judgement(entry=entry.seq, sheet=sheet.name, judgement=judgement.model_dump_json()))
    sheet.verdict = judgement.verdict
    move(db, sheet, State.DECIDED)
    free_slice(db, sheet.name)
    arms = defaultdict(list)
    for name, arm in judgement.arms.items():
        arms[arm.verdict].append(name)
    for verdict, names in arms.items():
        db.execute(update(Run).where(Run.sheet == sheet.name, Run.arm.in_(names)).values(verdict=verdict))
    db.notify(
        f"{sheet.name}: {judgement.verdict}{' (rehearsal)' if sheet.rehearsal else ''}", judgement.reason
    )
