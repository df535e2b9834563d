"""From a sheet's last record to its verdict, by way of a fresh slice if it asks for one.

The verdict is worked out from the ledger's own entries, by the code that the offline verifier uses.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from sqlalchemy import select, update

from keepgate.entries.runs import RunEnded
from keepgate.entries.verdicts import Confirmed, Decided, SliceScore
from keepgate.ledger import Kind
from keepgate.records import results_from, run_result
from keepgate.rules.explain import Judgement as Judged
from keepgate.rules.explain import judge
from keepgate.rules.results import Results
from keepgate.rules.verdict import runs_to_confirm
from keepgate_service.context import Db, Service
from keepgate_service.models import LIVE, OPEN, Judgement, LedgerEntry, Run, SliceUse, StagedSheet
from keepgate_service.states import SheetState
from keepgate_service.store.ledger import SERVICE, Head, append, head, read_data
from keepgate_service.store.sheets import (
    definition_of,
    find_sheet,
    manifest_for,
    move,
    panel_baselines,
    terms_of,
    used_release,
)
from keepgate_service.store.slices import free_slice

log = logging.getLogger(__name__)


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
    return db.scalars(select(Run).where(Run.id.in_(sheet.to_score or ())).order_by(Run.id)).all()


def advance(db: Db, sheet: StagedSheet) -> None:
    """Have the sheet judged once this transaction is over, if all of its runs have ended."""
    if not db.scalar(select(Run.id).where(Run.sheet == sheet.name, Run.status.in_(OPEN)).limit(1)):
        sheet.judge_after = sheet.judge_after or head(db).seq
        db.after_commit(partial(settle, db.service, sheet.name))


def conclude(db: Db, actor: str, sheet: StagedSheet, scores: list[SliceScore]) -> None:
    """End the confirming. With no scores the fresh rules are unknown, and nothing can KEEP."""
    data = Confirmed(slice=terms_of(used_release(db, sheet.name)).slice, scores=scores)
    sheet.confirmed, sheet.judge_after = bool(scores), append(db, actor, sheet.name, data).seq
    advance(db, sheet)


def settle(service: Service, name: str) -> None:
    """Give a sheet that waits to be judged its verdict, or send it on to its slice.

    Judging reads files and may take seconds, so it is done on a snapshot, with no write lock.
    """
    with service.judging:
        with service.read() as db:
            sheet = find_sheet(db, name)
            if (due := sheet.judge_after) is None:
                return
            to_score, judgement = _assess(db, sheet)
        with service.write() as db:
            sheet = find_sheet(db, name)
            # Another process may have been quicker.
            if sheet.judge_after != due:
                return
            sheet.judge_after = None
            if judgement:
                _decide(db, sheet, judgement)
            else:
                _send_to_slice(db, sheet, to_score)


def _unjudged(db: Db) -> Sequence[str]:
    waiting = StagedSheet.state.in_(LIVE), StagedSheet.judge_after.is_not(None)
    return db.scalars(select(StagedSheet.name).where(*waiting)).all()


def settle_all(service: Service) -> Head:
    """Judge every sheet that waits, also those that a process left when it died.

    Gives a head at which the ledger verifies, since no verdict is owed there.
    """
    faulty: set[str] = set()
    while True:
        with service.read() as db:
            if not (names := set(_unjudged(db)) - faulty):
                return head(db)
        for name in names:
            try:
                settle(service, name)
            except Exception:
                log.exception("cannot judge %s", name)
                faulty.add(name)


def _assess(db: Db, sheet: StagedSheet) -> tuple[list[int], Judged | None]:
    """The runs to score on the slice, or else the judgement."""
    definition = definition_of(db, sheet)
    line = db.scalar(
        select(LedgerEntry.line).filter_by(seq=sheet.judge_after, sheet=sheet.name, kind=Kind.CONFIRMED)
    )
    results = results_of(db, sheet, read_data(line, Confirmed).scores if line else ())
    if line or not (wanted := set(runs_to_confirm(definition, results))):
        return [], judge(definition, results)
    runs = db.execute(select(Run.id, Run.arm, Run.seed).where(Run.sheet == sheet.name).order_by(Run.id))
    return [run.id for run in runs if (run.arm, run.seed) in wanted], None


def _send_to_slice(db: Db, sheet: StagedSheet, to_score: list[int]) -> None:
    sheet.to_score = to_score
    if not (sheet.rehearsal or db.scalar(select(SliceUse.slice).where(SliceUse.sheet == sheet.name))):
        # A restore voided its slice.
        conclude(db, SERVICE, sheet, [])
        return
    if sheet.state != SheetState.CONFIRMING:
        move(db, sheet, SheetState.CONFIRMING)
    db.wake(sheet.device)


def _decide(db: Db, sheet: StagedSheet, judgement: Judged) -> None:
    entry = append(db, SERVICE, sheet.name, Decided(**judgement.model_dump(exclude={"rules"})))
    db.add(Judgement(entry=entry.seq, sheet=sheet.name, judgement=judgement.model_dump_json()))
    sheet.verdict = judgement.verdict
    move(db, sheet, SheetState.DECIDED)
    free_slice(db, sheet.name)
    arms = defaultdict(list)
    for name, arm in judgement.arms.items():
        arms[arm.verdict].append(name)
    for verdict, names in arms.items():
        db.execute(update(Run).where(Run.sheet == sheet.name, Run.arm.in_(names)).values(verdict=verdict))
    db.notify(
        f"{sheet.name}: {judgement.verdict}{' (rehearsal)' if sheet.rehearsal else ''}", judgement.reason
    )
