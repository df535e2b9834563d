"""Giving a release, and the ways in which an unused one ends."""

import re
from datetime import timedelta
from functools import partial

from sqlalchemy import bindparam, select

from keepgate import signing
from keepgate.entries.releases import Released, ReleaseVoided, WhyVoided
from keepgate.ledger import SERVICE
from keepgate.sheet.model import Sheet
from keepgate_service.context import Db
from keepgate_service.errors import Conflict
from keepgate_service.models import Release, StagedSheet
from keepgate_service.releases import gate, holds
from keepgate_service.states import UNSTARTED, SheetState
from keepgate_service.store import faults, keys, lineage
from keepgate_service.store.accounts import Caller
from keepgate_service.store.datasets import find_dataset, manifest_of
from keepgate_service.store.inherited import pins_for
from keepgate_service.store.ledger import append
from keepgate_service.store.sheets import definition_of, find_sheet, move, release_of
from keepgate_service.store.slices import free_slice, reserve_slice

_OVERDUE = (
    select(StagedSheet)
    .join(Release)
    .where(StagedSheet.state == SheetState.RELEASED, Release.voided.is_(None), Release.used_at.is_(None))
    .where(Release.expires <= bindparam("now"))
)


def read_phrase(phrase: str) -> tuple[str, list[str]]:
    """The part that names the sheet, and the holds named after `despite`."""
    words = phrase.split()
    if words[3:4] != ["despite"] or len(words) == 4:
        return " ".join(words), []
    return " ".join(words[:3]), sorted(set(re.split(r" despite |, ?| ", " ".join(words[4:]))))


def release(db: Db, unlocked: keys.Unlocked, name: str, phrase: str) -> StagedSheet:
    expire_releases(db)
    sheet = find_sheet(db, name)
    typed, waived = read_phrase(phrase)
    case = gate.Case(db, sheet, unlocked.caller, typed)
    definition = definition_of(db, sheet)
    # Before the gate, which would ask for another review where none could help.
    if sheet.state in UNSTARTED:
        lineage.check(db, definition)
    gate.check(gate.RELEASE, case)
    # A mistyped name would leave the sheet held while the owner believed it free.
    if not set(waived) <= {hold.name for hold in holds.active_holds(db)}:
        raise Conflict("`despite` must be followed by the names of holds that are in place", "wrong_phrase")
    nonce = signing.new_nonce()
    terms = signing.Release(
        sheet=name,
        revision=sheet.revision,
        digest=sheet.digest,
        review=case.fits_in_force[-1].row.entry_hash,
        waived=waived,
        **pins_for(db, definition, nonce),
        slice=take_slice(db, definition),
        expires=db.now + timedelta(seconds=db.service.settings.release_seconds),
        nonce=nonce,
    )
    signed = keys.sign_release(db, unlocked, terms)
    entry = append(db, unlocked.caller.name, name, Released(**dict(signed)))
    db.add(
        Release(
            sheet=name,
            nonce=terms.nonce,
            signed=signed.model_dump_json(),
            by=unlocked.caller.name,
            at=db.now,
            entry=entry.seq,
            expires=terms.expires,
        )
    )
    move(db, sheet, SheetState.RELEASED)
    db.wake(sheet.device)
    return sheet


def take_slice(db: Db, definition: Sheet) -> str | None:
    """Reserve the slice on which the sheet's `fresh` rules are to be scored."""
    if not definition.fresh:
        return None
    dataset = find_dataset(db, definition.dataset)
    if not definition.rehearsal:
        return reserve_slice(db, dataset, definition.name)
    practice = manifest_of(dataset).practice
    return practice.file if practice else None


def void_release(db: Db, actor: str, sheet: StagedSheet, why: WhyVoided, reason: str | None = None) -> None:
    """End the sheet's unused release, if it has one, and free its slice."""
    if release := release_of(db, sheet.name):
        release.voided = why
        free_slice(db, sheet.name)
        append(db, actor, sheet.name, ReleaseVoided(nonce=release.nonce, why=why, reason=reason))
        move(db, sheet, SheetState.FIT if gate.Case(db, sheet).fits_in_force else SheetState.STAGED)


def revoke(db: Db, caller: Caller, name: str, reason: str | None) -> StagedSheet:
    caller.require("owner")
    sheet = find_sheet(db, name)
    if sheet.state in (SheetState.RUNNING, SheetState.CONFIRMING):
        raise Conflict(
            f"its release has been used; `keepgate stop {name}` ends its runs", "started", about=name
        )
    gate.check(gate.REVOKE, gate.Case(db, sheet, caller))
    void_release(db, caller.name, sheet, "revoked", reason)
    return sheet


def overdue(db: Db) -> list[StagedSheet]:
    return list(db.scalars(_OVERDUE, {"now": db.now}))


def expire_releases(db: Db) -> None:
    for sheet in overdue(db):
        faults.contained(db, sheet, "end its expired release", partial(_expire, db, sheet))


def _expire(db: Db, sheet: StagedSheet) -> None:
    void_release(db, SERVICE, sheet, "expired")
    db.notify(f"{sheet.name} waits for release", "Its release expired before a worker took it.")
