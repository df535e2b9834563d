"""Staging, amending and withdrawing."""

import json
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select

from keepgate.entries.sheets import Staged, Tagged, Withdrawn
from keepgate.fitness.report import FitnessReport, assess
from keepgate.sheet.links import OtherSheets
from keepgate.sheet.model import Sheet
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.parts import CodePins
from keepgate.sheet.pin import pin
from keepgate.sheet.problems import SheetError
from keepgate.wording import nearest
from keepgate_service.context import Db, Service
from keepgate_service.errors import Conflict, NotFound
from keepgate_service.models import Dataset, Revision, StagedSheet
from keepgate_service.releases import gate, holds
from keepgate_service.releases.releasing import void_release
from keepgate_service.sheets.reviews import reopen_dependents
from keepgate_service.states import SheetState
from keepgate_service.store import lineage
from keepgate_service.store.accounts import Caller
from keepgate_service.store.arm_settings import index_settings
from keepgate_service.store.datasets import facts_of, find_dataset, manifest_of
from keepgate_service.store.lab_code import checked_program
from keepgate_service.store.ledger import append, head
from keepgate_service.store.missing import MOST_SUGGESTED
from keepgate_service.store.repeats import Repeat, all_repeats, brought_up_to_date
from keepgate_service.store.sheets import (
    definition_named,
    find_sheet,
    move,
    sheet_named,
    tags_of,
)
from keepgate_service.store.written import written_text


@dataclass(frozen=True)
class PreparedSheet:
    definition: Sheet
    fitness: FitnessReport
    written: str
    repeats: list[Repeat]
    entry: int
    """The ledger's latest when the repeats were found."""


def prepare(service: Service, text: str, filename: str, code: CodePins | None = None) -> PreparedSheet:
    """Parse, pin and assess a sheet, all of which is done before taking the writer lock."""
    with service.read() as db:
        draft = parse_sheet(text, filename, _staged_sheets(db))
        source = draft.source()
        try:
            dataset = find_dataset(db, draft.dataset)
        except NotFound:
            names = db.scalars(select(Dataset.name).order_by(Dataset.id.desc()).limit(MOST_SUGGESTED)).all()
            suggestion = nearest(draft.dataset, names) if names else "add it with `keepgate dataset add`"
            source.complain(source.at("dataset"), f"there is no dataset called {draft.dataset}", suggestion)
            raise SheetError(source.problems) from None
        manifest, facts = manifest_of(dataset), facts_of(db, dataset)
        definition = pin(draft, facts, code, partial(checked_program, db))
        for key, complaint in lineage.problems(db, definition):
            source.complain(source.at(*key), *complaint)
        repeats, entry = all_repeats(db, definition), head(db).seq
    if definition.fresh and not (manifest.practice if definition.rehearsal else manifest.sealed):
        message = f"{dataset.name} is too small to have a slice for it, or was given none"
        source.complain(source.at("fresh"), message, "use a larger dataset, or remove `fresh`")
    fitness = assess(definition, facts)
    fitness.raise_if_refused(source)
    return PreparedSheet(definition, fitness, draft.written_out or text, repeats, entry)


def _staged_sheets(db: Db) -> OtherSheets:
    def staged(name: str) -> Sheet | None:
        return definition_named(db, name) if sheet_named(db, name) else None

    def written(name: str) -> str | None:
        sheet = sheet_named(db, name)
        return written_text(db, sheet) if sheet else None

    return OtherSheets(staged, written)


def stage(db: Db, caller: Caller, prepared: PreparedSheet, reason: str | None) -> StagedSheet:
    caller.require("lab")
    definition = prepared.definition
    sheet = sheet_named(db, definition.name)
    if sheet is None:
        sheet = StagedSheet(name=definition.name, lab=caller.name, revision=0, staged_at=db.now)
    elif (sheet.digest, sheet.lab) == (
        definition.digest,
        caller.name,
    ) and sheet.state != SheetState.WITHDRAWN:
        return sheet
    else:
        gate.check(gate.AMEND, gate.Case(db, sheet, caller))
        if not reason:
            raise Conflict(
                f"{sheet.name} is staged with other contents; to amend it, say why with --reason",
                "needs_reason",
            )
        void_release(db, caller.name, sheet, "amended")
    lineage.check(db, definition)
    _revise(db, sheet, prepared, reason)
    gate.check([gate.not_fit], gate.Case(db, sheet))
    inherited = tags_of(db, definition.parent) if definition.parent else ()
    gained = holds.add_tags(db, sheet.name, [*definition.tags, *inherited])
    staged = Staged(
        revision=sheet.revision,
        digest=sheet.digest,
        sheet=definition.canonical.decode(),
        reason=reason,
        tags=list(tags_of(db, sheet.name)),
    )
    append(db, caller.name, sheet.name, staged)
    for descendant in sorted(gained.keys() - {sheet.name}):
        append(db, caller.name, descendant, Tagged(tags=gained[descendant]))
    if sheet.revision > 1:
        reopen_dependents(db, sheet)
    db.notify(
        f"{sheet.name} waits for review", f"{caller.name} staged revision {sheet.revision}: {sheet.question}"
    )
    return sheet


def _revise(db: Db, sheet: StagedSheet, prepared: PreparedSheet, reason: str | None) -> None:
    definition = prepared.definition
    sheet.revision += 1
    sheet.digest, sheet.question = definition.digest, definition.question
    sheet.trainer, sheet.dataset, sheet.device = definition.trainer, definition.dataset, definition.device
    sheet.parent, sheet.after = definition.parent, definition.after.sheet if definition.after else None
    sheet.rehearsal = definition.rehearsal
    sheet.repeats = list(brought_up_to_date(db, definition, prepared.repeats, prepared.entry))
    sheet.cost = json.loads(definition.canonical)["cost"]
    move(db, sheet, SheetState.STAGED)
    db.add(sheet)
    db.flush()
    db.add(
        Revision(
            sheet=sheet.name,
            number=sheet.revision,
            digest=sheet.digest,
            author=sheet.lab,
            reason=reason,
            at=db.now,
            canonical=definition.canonical.decode(),
            written=prepared.written,
            fitness=prepared.fitness.model_dump(mode="json"),
        )
    )
    index_settings(db, definition)


def withdraw(db: Db, caller: Caller, name: str, reason: str | None) -> StagedSheet:
    caller.require("lab")
    sheet = find_sheet(db, name)
    gate.check(gate.WITHDRAW, gate.Case(db, sheet, caller))
    void_release(db, caller.name, sheet, "withdrawn")
    move(db, sheet, SheetState.WITHDRAWN)
    append(db, caller.name, name, Withdrawn(reason=reason))
    return sheet
