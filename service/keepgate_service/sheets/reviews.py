"""The TEST FITNESS review, and what sends a sheet back for another."""

from msgspec.structs import asdict
from sqlalchemy import select

from keepgate.entries.sheets import Reviewed
from keepgate.ledger import SERVICE
from keepgate_service.context import Db
from keepgate_service.errors import Conflict
from keepgate_service.models import Review, StagedSheet
from keepgate_service.releases import gate
from keepgate_service.releases.releasing import void_release
from keepgate_service.sheets.schemas import NewReview
from keepgate_service.states import SheetState
from keepgate_service.store.accounts import Caller
from keepgate_service.store.ledger import append
from keepgate_service.store.reviews import building_on, built_on
from keepgate_service.store.sheets import find_sheet, move


def review(db: Db, caller: Caller, name: str, answers: NewReview) -> StagedSheet:
    caller.require("lab", sheet=name)
    sheet = find_sheet(db, name)
    comment = (answers.comment or "").strip() or None
    case = gate.Case(db, sheet, caller, answers.digest or "", comment)
    gate.check(gate.REVIEW, case)
    _require_unchanged(db, name, answers.builds_on)
    is_fit = answers.verdict == "FIT"
    if is_fit:
        gate.check(gate.FIND_FIT, case)
    said = Reviewed(
        **answers.model_dump(exclude={"digest", "builds_on", "comment"}),
        comment=comment,
        answers=[rejection.review.entry for rejection in case.to_answer if is_fit],
        revision=sheet.revision,
        digest=sheet.digest,
        invited_by=caller.added_by if caller.sheet else None,
    )
    if is_fit and _is_repeat(case, caller, said):
        return sheet
    entry = append(db, caller.name, name, said)
    row = {key: value for key, value in asdict(said).items() if key not in ("comment", "answers")}
    db.add(Review(sheet=name, reviewer=caller.name, at=db.now, entry_hash=entry.hash, **row))
    if not is_fit:
        void_release(db, caller.name, sheet, "not_fit")
        move(db, sheet, SheetState.NOT_FIT)
        for other in db.scalars(select(StagedSheet).where(StagedSheet.state == SheetState.FIT)).all():
            _send_back_if_outdated(db, other)
    elif sheet.state == SheetState.STAGED:
        move(db, sheet, SheetState.FIT)
        cost = "{gpu_minutes} GPU minutes, ${usd}".format(**sheet.cost)
        db.notify(f"{name} waits for release", f"{caller.name} found it FIT ({cost}): {sheet.question}")
    return sheet


def _require_unchanged(db: Db, name: str, read: dict[str, str]) -> None:
    for other in built_on(db, name) if read else ():
        if not find_sheet(db, other).digest.startswith(read.get(other, "")):
            raise Conflict(
                f"{other}, which it builds on, was amended since; read that, and review again",
                "amended_since",
                about=name,
            )


def _is_repeat(case: gate.Case, caller: Caller, said: Reviewed) -> bool:
    """A form that is sent twice makes one review. Other words are refused, since they would be lost."""
    own = [fit.said for fit in case.fits_in_force if fit.row.reviewer == caller.name]
    if own and said not in own:
        raise Conflict(
            f"you have already found revision {said.revision} FIT, and that stands; "
            "to take it back, find it NOT_FIT",
            "already_reviewed",
            about=case.sheet.name,
        )
    return bool(own)


def reopen_dependents(db: Db, amended: StagedSheet) -> None:
    """A review covers the sheets that its sheet builds on, so amending one of those ends it."""
    for sheet in building_on(db, amended.name):
        if sheet.state == SheetState.RELEASED and not gate.Case(db, sheet).is_signed_fit_in_force:
            void_release(db, SERVICE, sheet, "outdated")
            wanted = "release" if sheet.state == SheetState.FIT else "review"
            db.notify(f"{sheet.name} waits for {wanted}", f"{amended.name}, which it builds on, was amended.")
        elif sheet.state == SheetState.FIT:
            _send_back_if_outdated(db, sheet)


def _send_back_if_outdated(db: Db, sheet: StagedSheet) -> None:
    if why := gate.review_outdated(gate.Case(db, sheet)):
        move(db, sheet, SheetState.STAGED)
        db.notify(f"{sheet.name} waits for review", f"{why[0].upper()}{why[1:]}.")
