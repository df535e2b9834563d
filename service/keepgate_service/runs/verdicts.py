"""From a sheet's last record to its verdict, by way of a fresh slice if it asks for one.

The verdict is worked out from the ledger's own entries, by the code that the offline verifier uses.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from sqlalchemy import bindparam, select, update
from sqlalchemy.exc import OperationalError

from keepgate.entries.lab import Head
from keepgate.entries.runs import RunEnded
from keepgate.entries.verdicts import Compared, Decided, SliceScore, SliceScored
from keepgate.ledger import SERVICE, Kind
from keepgate.manifest import HeldOut
from keepgate.records import SplitOnRecord, results_from, run_result
from keepgate.rules.explain import Judgement, judge
from keepgate.rules.results import Pairing, Pairings, Results
from keepgate.rules.verdict import runs_to_confirm, with_standing, with_words
from keepgate.structs import as_text
from keepgate_service.context import Db, Service
from keepgate_service.models import LedgerEntry, Run, StagedSheet, StoredJudgement
from keepgate_service.runs.trainings import has_seen_slice
from keepgate_service.states import LIVE, OPEN, SheetState
from keepgate_service.store.background import background_of
from keepgate_service.store.datasets import manifest_for, panel_baselines
from keepgate_service.store.faults import clear_fault, noted
from keepgate_service.store.inherited import control_results
from keepgate_service.store.ledger import append, head, read_data
from keepgate_service.store.rows import row_reader
from keepgate_service.store.scores import rank
from keepgate_service.store.sheets import definition_of, find_sheet, move, terms_of, used_release
from keepgate_service.store.slices import free_slice, has_usable_slice

JUDGING = "give it its verdict, without which the ledger does not verify"
_UNJUDGED = select(StagedSheet.name).where(StagedSheet.state.in_(LIVE), StagedSheet.judge_after.is_not(None))
_OF_SHEET = Run.sheet == bindparam("name")
_RUNS = select(Run.id, Run.arm, Run.seed).where(_OF_SHEET).order_by(Run.id)
_AN_OPEN_RUN = select(Run.id).where(_OF_SHEET, Run.status.in_(OPEN)).limit(1)
_RECORDS = (
    select(LedgerEntry.line).join(Run, Run.record_entry == LedgerEntry.seq).where(_OF_SHEET).order_by(Run.id)
)
_COMPARISONS = (
    select(LedgerEntry.kind, LedgerEntry.line)
    .where(LedgerEntry.sheet == bindparam("name"), LedgerEntry.kind.in_((Kind.COMPARED, Kind.RETRIED)))
    .order_by(LedgerEntry.seq)
)
_SLICE_SCORED = select(LedgerEntry.line).filter_by(
    seq=bindparam("entry"), sheet=bindparam("name"), kind=Kind.SLICE_SCORED
)
_UPDATE_ARMS = update(Run).where(_OF_SHEET, Run.arm.in_(bindparam("arms")))

log = logging.getLogger(__name__)


def fresh_baselines(db: Db, sheet: StagedSheet) -> str:
    """The baselines of the sheet's slice. For a sealed one, read this only once it is opened."""
    split = manifest_for(db, sheet.dataset).held(terms_of(used_release(db, sheet.name)).slice)
    return (db.service.blobs if sheet.rehearsal else db.service.sealed).read(split.baselines).decode()


def results_of(db: Db, sheet: StagedSheet, slice_scores: Sequence[SliceScore] = ()) -> Results:
    """Pairings that are not yet on record are worked out from the files, as rules come to need them."""
    manifest, release = manifest_for(db, sheet.dataset), used_release(db, sheet.name)
    terms, recorded = terms_of(release), _compared(db, sheet)

    def on_record(split: HeldOut, baselines: str, pairings: dict[str, Pairing]) -> SplitOnRecord:
        return SplitOnRecord(
            baselines, split.rows, Pairings(pairings, row_reader(db.service, manifest, split))
        )

    fresh = None
    if slice_scores:
        fresh = on_record(manifest.held(terms.slice), fresh_baselines(db, sheet), {})
    lines = db.ask(_RECORDS, name=sheet.name).scalars()
    return results_from(
        definition_of(db, sheet).seeds_for(release.nonce, terms.seeds),
        [run_result(read_data(line, RunEnded)) for line in lines] + control_results(db, terms),
        on_record(manifest.panel, panel_baselines(db, manifest), recorded),
        slice_scores,
        fresh,
    )


def _compared(db: Db, sheet: StagedSheet) -> dict[str, Pairing]:
    """The panel's pairings that are on record. A retry starts them afresh."""
    pairings: dict[str, Pairing] = {}
    for kind, line in db.ask(_COMPARISONS, name=sheet.name):
        pairings = pairings | read_data(line, Compared).panel if kind == Kind.COMPARED else {}
    return pairings


def runs_to_score(db: Db, sheet: StagedSheet) -> Sequence[Run]:
    return db.scalars(select(Run).where(Run.id.in_(sheet.to_score or ())).order_by(Run.id)).all()


def advance(db: Db, sheet: StagedSheet) -> None:
    """Have the sheet judged once this transaction is over, if all of its runs have ended."""
    if not db.ask(_AN_OPEN_RUN, name=sheet.name).first():
        sheet.judge_after = sheet.judge_after or head(db).seq
        db.after_commit(partial(_try_to_settle, db.service, sheet.name))


def conclude(db: Db, actor: str, sheet: StagedSheet, scores: list[SliceScore]) -> None:
    """End the scoring of the slice. With no scores the fresh rules are unknown, and nothing can KEEP."""
    data = SliceScored(slice=terms_of(used_release(db, sheet.name)).slice, scores=scores)
    sheet.slice_scored = bool(scores) or has_seen_slice(db, sheet)
    sheet.judge_after = append(db, actor, sheet.name, data).seq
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
            to_score, judgement, compared = _assess(db, sheet)
        with service.write() as db:
            sheet = find_sheet(db, name)
            # Another process may have been quicker.
            if sheet.judge_after != due:
                return
            sheet.judge_after = None
            clear_fault(sheet)
            if compared.panel or compared.slice:
                append(db, SERVICE, name, compared)
            if judgement:
                _decide(db, sheet, judgement)
            else:
                _send_to_slice(db, sheet, to_score)


def _try_to_settle(service: Service, name: str) -> bool:
    """A failure is not that of the request that ended the last run. Each sweep tries again."""
    try:
        with noted(service, JUDGING, lambda db: find_sheet(db, name)):
            settle(service, name)
    except OperationalError as error:
        log.error("cannot judge %s while the database is out: %s", name, error.orig)
        return False
    except Exception:
        return False
    return True


def settle_all(service: Service) -> Head:
    """Judge every sheet that waits, also those that a process left when it died.

    Gives a head at which the ledger verifies, since no verdict is owed there.
    """
    faulty: set[str] = set()
    while True:
        with service.read() as db:
            if not (names := set(db.ask(_UNJUDGED).scalars()) - faulty):
                return head(db)
        faulty |= {name for name in names if not _try_to_settle(service, name)}


def _assess(db: Db, sheet: StagedSheet) -> tuple[list[int], Judgement | None, Compared]:
    """The runs to score on the slice, or else the judgement; and what either took from the rows."""
    definition = definition_of(db, sheet)
    line = db.ask(_SLICE_SCORED, entry=sheet.judge_after, name=sheet.name).scalar()
    results = results_of(db, sheet, read_data(line, SliceScored).scores if line else ())
    wanted = set() if line else set(runs_to_confirm(definition, results))
    judgement = None if wanted else judge(definition, results)
    runs = db.ask(_RUNS, name=sheet.name).all() if wanted else ()
    compared = Compared(panel=results.pairings.new, slice=results.fresh_pairings.new)
    return [run.id for run in runs if (run.arm, run.seed) in wanted], judgement, compared


def _send_to_slice(db: Db, sheet: StagedSheet, to_score: list[int]) -> None:
    sheet.to_score = to_score
    if not (sheet.rehearsal or has_usable_slice(db, sheet.name)):
        # A restore voided its slice, or it is no longer fresh.
        conclude(db, SERVICE, sheet, [])
        return
    if sheet.state != SheetState.CONFIRMING:
        move(db, sheet, SheetState.CONFIRMING)
    db.wake(sheet.device)


def _decide(db: Db, sheet: StagedSheet, judgement: Judgement) -> None:
    """The standing is given under the lock, so that it counts every verdict that the ledger has before it."""
    definition = definition_of(db, sheet)
    judgement = with_standing(definition, judgement, background_of(db, definition))
    entry = append(db, SERVICE, sheet.name, Decided.of(judgement))
    db.add(StoredJudgement(entry=entry.seq, sheet=sheet.name, judgement=as_text(with_words(judgement))))
    sheet.verdict, sheet.arms_judged = judgement.verdict, judgement.arms_judged
    sheet.standing = judgement.standing
    move(db, sheet, SheetState.DECIDED)
    free_slice(db, sheet.name)
    arms = defaultdict(list)
    for name, arm in judgement.arms.items():
        arms[arm.verdict, arm.standing].append(name)
    for (verdict, standing), names in arms.items():
        db.ask(_UPDATE_ARMS, name=sheet.name, arms=names, verdict=verdict, standing=standing)
    rank(db, sheet, judgement.faulty_controls)
    caveats = "".join(f" It is provisional, as {caveat.message}." for caveat in judgement.caveats[:1])
    db.notify(f"{sheet.name}: {judgement.words}", judgement.reason + caveats)
