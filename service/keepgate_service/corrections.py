"""Correcting the ledger in the only way there is: with another entry."""

import json
from typing import Annotated, Any

from pydantic import Field, StrictInt

from keepgate.entries import lab
from keepgate_service.context import Db
from keepgate_service.errors import Forbidden, NotFound
from keepgate_service.fields import MAX_ID, Body, FilledText
from keepgate_service.models import LedgerEntry
from keepgate_service.store.accounts import Caller
from keepgate_service.store.ledger import append
from keepgate_service.store.sheets import find_sheet


class NewCorrection(Body):
    entry: Annotated[StrictInt, Field(ge=1, le=MAX_ID)]
    text: FilledText


def correct(db: Db, caller: Caller, correction: NewCorrection) -> dict[str, Any]:
    caller.require("owner", "lab")
    target = db.get(LedgerEntry, correction.entry)
    if target is None:
        raise NotFound(f"the ledger has no entry {correction.entry}")
    if caller.role == "lab" and (target.sheet is None or find_sheet(db, target.sheet).lab != caller.name):
        raise Forbidden("a lab may correct only the entries of its own sheets; ask the owner")
    data = lab.Correction(entry=target.seq, hash=target.hash, text=correction.text)
    entry: dict[str, Any] = json.loads(append(db, caller.name, target.sheet, data).line)
    return entry
