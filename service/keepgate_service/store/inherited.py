"""What a sheet takes from earlier sheets, and its release pins: seeds, start models and controls' records."""

from collections.abc import Sequence
from typing import Any, NoReturn

from sqlalchemy import select

from keepgate.entries.runs import RunEnded
from keepgate.entries.verdicts import Decided
from keepgate.ledger import Kind
from keepgate.records import run_result, start_model
from keepgate.rules.for_later_sheets import untrusted_arms
from keepgate.rules.results import RunResult, as_control
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import SeedsFrom, Start, paired_seeds
from keepgate.signing import Release
from keepgate_service.context import Db
from keepgate_service.errors import Conflict
from keepgate_service.models import LedgerEntry, Run
from keepgate_service.store.ledger import read_data
from keepgate_service.store.sheets import definition_named, find_sheet, release_of, sheet_named, terms_of


def decision_of(db: Db, name: str) -> Decided | None:
    """The sheet's verdict, if one stands."""
    if not find_sheet(db, name).verdict:
        return None
    verdicts = select(LedgerEntry.line).filter_by(sheet=name, kind=Kind.VERDICT)
    return read_data(db.scalars(verdicts.order_by(LedgerEntry.seq.desc()).limit(1)).one(), Decided)


def seed_chain(db: Db, definition: Sheet) -> list[Sheet]:
    """The sheet, the one whose seeds it takes, and so on, to one that lists or draws them or has begun."""
    chain = {definition.name: definition}
    while isinstance(seeds := definition.seeds, SeedsFrom) and not _used_terms(db, definition):
        if seeds.sheet in chain or not sheet_named(db, seeds.sheet):
            break
        definition = chain[seeds.sheet] = definition_named(db, seeds.sheet)
    return list(chain.values())


def known_seeds(db: Db, definition: Sheet) -> tuple[int, ...] | None:
    """None while they are still to be drawn."""
    source = seed_chain(db, definition)[-1]
    if isinstance(source.seeds, tuple):
        return source.seeds
    terms = _used_terms(db, source)
    return source.seeds_for(terms.nonce, terms.seeds) if terms else None


def _used_terms(db: Db, definition: Sheet) -> Release | None:
    """A release that is unused may yet be replaced, and with it the seeds that it draws."""
    release = release_of(db, definition.name)
    return terms_of(release) if release and release.used_at else None


def pins_for(db: Db, definition: Sheet, nonce: str) -> dict[str, Any]:
    """The release's `seeds`, `starts` and `controls`. It is refused while an earlier sheet lacks any."""
    inherited: Sequence[int] = ()
    if isinstance(definition.seeds, SeedsFrom):
        name = definition.seeds.sheet
        inherited = known_seeds(db, definition) or _too_early(
            definition, f"it takes the seeds of {name}, which are not drawn until its runs begin"
        )
    seeds = definition.seeds_for(nonce, inherited)
    return {
        "seeds": list(inherited),
        "starts": _start_models(db, definition, seeds),
        "controls": {name: _control_records(db, definition, name, seeds) for name in definition.earlier},
    }


def _too_early(definition: Sheet, why: str) -> NoReturn:
    raise Conflict(why, "too_early", about=definition.name)


def _records(db: Db, sheet: str, arm: str) -> dict[int, tuple[str, RunEnded]]:
    """By seed: the hash and data of each run's record, which nothing can change any more."""
    sealed = select(Run.seed, LedgerEntry.hash, LedgerEntry.line).join(
        Run, Run.record_entry == LedgerEntry.seq
    )
    rows = db.execute(sealed.where(Run.sheet == sheet, Run.arm == arm, LedgerEntry.kind == Kind.RECORD))
    return {seed: (digest, read_data(line, RunEnded)) for seed, digest, line in rows}


def models_of(db: Db, start: Start) -> dict[int, str | None]:
    """By seed, for the runs that have their record, and so all the models that they will ever have."""
    records = _records(db, start.sheet, start.arm)
    return {seed: start_model(record, start.step) for seed, (_, record) in records.items()}


def _start_models(db: Db, definition: Sheet, seeds: Sequence[int]) -> dict[str, dict[str, str]]:
    arms = [definition.arm(name) for name in definition.arms]
    by_start = {}
    for start in {arm.start for arm in arms if arm.start}:
        models = models_of(db, start)
        by_start[start] = {
            str(seed): models.get(seed)
            or _too_early(definition, f"it starts from {start}, which has no finished run on seed {seed}")
            for seed in seeds
        }
    return {arm.name: by_start[arm.start] for arm in arms if arm.start}


def _control_records(db: Db, definition: Sheet, name: str, seeds: Sequence[int]) -> dict[str, str]:
    control = definition.earlier[name]
    if not decision_of(db, control.sheet):
        _too_early(definition, f"its control {name} is an arm of {control.sheet}, which has no verdict yet")
    if why := unfit_control(db, control.sheet, control.arm):
        _too_early(definition, f"its control {name} cannot serve, as {why}")
    records = _records(db, control.sheet, control.arm)
    return {str(seed): records[theirs][0] for seed, theirs in paired_seeds(seeds, list(records)).items()}


def unfit_control(db: Db, sheet: str, arm: str) -> str | None:
    """Why an arm of a sheet that has its verdict is no control for another."""
    earlier, decision = definition_named(db, sheet), decision_of(db, sheet)
    finished = [record for _, record in _records(db, sheet, arm).values() if record.status == "finished"]
    if decision and len(finished) < earlier.seed_count:
        return f"not every run of {arm} in {sheet} finished"
    if decision and arm in untrusted_arms(earlier, decision):
        return f"{arm} was blocked in {sheet}"
    return None


def control_results(db: Db, release: Release) -> list[RunResult]:
    """The earlier runs that the release pinned, each under this sheet's name and seed for it."""
    results = []
    for name, records in release.controls.items():
        pinned = select(LedgerEntry.hash, LedgerEntry.line).where(LedgerEntry.hash.in_(records.values()))
        lines = dict(db.execute(pinned).all())
        for seed, digest in records.items():
            results.append(as_control(run_result(read_data(lines[digest], RunEnded)), name, int(seed)))
    return results
