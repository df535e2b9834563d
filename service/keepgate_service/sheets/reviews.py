"""The TEST FITNESS review."""

from keepgate.entries.sheets import Reviewed
from keepgate_service.context import Db
from keepgate_service.models import Review, StagedSheet
from keepgate_service.releases import gate
from keepgate_service.releases.releasing import void_release
from keepgate_service.sheets.schemas import NewReview
from keepgate_service.states import SheetState
from keepgate_service.store.accounts import Caller
from keepgate_service.store.ledger import append
from keepgate_service.store.sheets import find_sheet, move


def review(db: Db, caller: Caller, name: str, answers: NewReview) -> StagedSheet:
    caller.require("lab", sheet=name)
    sheet = find_sheet(db, name)
    gate.check(gate.REVIEW, gate.Case(db, sheet, caller, answers.digest or ""))
    invited_by = caller.added_by if caller.sheet else None
    data = answers.model_dump() | {
        "revision": sheet.revision,
        "digest": sheet.digest,
        "invited_by": invited_by,
    }
    entry = append(db, caller.name, name, Reviewed(**data))
    db.add(Review(sheet=name, reviewer=caller.name, at=db.now, entry_hash=entry.hash, **data))
    if answers.verdict == "NOT_FIT":
        void_release(db, caller.name, sheet, "not_fit")
        move(db, sheet, SheetState.NOT_FIT)
    elif sheet.state == SheetState.STAGED:
        move(db, sheet, SheetState.FIT)
        cost = "{gpu_minutes} GPU minutes, ${usd}".format(**sheet.cost)
        db.notify(f"{name} waits for release", f"{caller.name} found it FIT ({cost}): {sheet.question}")
    return sheet
