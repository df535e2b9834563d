"""Who may read which file. Digests are public, so knowing one is never enough."""

from sqlalchemy import select

from keepgate.entries.datasets import SliceOpened
from keepgate.wording import listed
from keepgate_service.blobs import Blob
from keepgate_service.context import Db
from keepgate_service.errors import Conflict, NotFound
from keepgate_service.models import Attempt, Claim, Run, StagedSheet
from keepgate_service.runs import leases
from keepgate_service.store.datasets import manifest_for
from keepgate_service.store.ledger import append
from keepgate_service.store.sheets import definition_of, find_sheet, terms_of, used_release
from keepgate_service.store.slices import open_slice


def _inputs_of(db: Db, sheet: StagedSheet) -> set[str]:
    """What every run of the sheet is given."""
    code = definition_of(db, sheet).lab_code
    return manifest_for(db, sheet.dataset).run_inputs.union(code.files if code else ())


def start_of(db: Db, run: Run) -> str | None:
    return terms_of(used_release(db, run.sheet)).starts.get(run.arm, {}).get(str(run.seed))


def run_input(db: Db, run: Run, digest: str) -> Blob:
    """A file that replaying the run needs."""
    if digest not in manifest_for(db, run.dataset).run_inputs and digest != start_of(db, run):
        raise NotFound(f"{digest} is not an input of run {run.id}")
    return db.service.blobs.blob(digest)


def run_output(db: Db, run: Run, name: str) -> Blob:
    ending = db.scalar(select(Attempt.ending).where(Attempt.run == run.id, Attempt.number == run.attempt))
    outputs = (ending or {}).get("outputs", {})
    return _stored(
        db, outputs.get(name), f"run {run.id} has no such output; it has {listed(outputs) or 'none'}"
    )


def run_log(db: Db, run: Run, attempt: int | None) -> Blob:
    """The log of one attempt, or of the latest that left one."""
    query = select(Attempt.ending).where(Attempt.run == run.id).order_by(Attempt.number.desc())
    endings = db.scalars(query.where(Attempt.number == attempt) if attempt else query).all()
    digest = next((ending["log"] for ending in endings if ending.get("log")), None)
    return _stored(db, digest, f"run {run.id} has no log")


def run_model(db: Db, run: Run) -> Blob:
    return _stored(db, run.model_digest, f"run {run.id} is {run.status}, and has no model")


def _stored(db: Db, digest: str | None, missing: str) -> Blob:
    if digest is None:
        raise NotFound(missing)
    return db.service.blobs.blob(digest)


def training_input(db: Db, claim: Claim, digest: str) -> Blob:
    if not leases.may_report(db, claim):
        raise Conflict("this claim holds no run any more", "superseded")
    allowed: set[str | None] = {*_inputs_of(db, find_sheet(db, claim.sheet))}
    if digest not in allowed:
        allowed.update(*(seeds.values() for seeds in terms_of(used_release(db, claim.sheet)).starts.values()))
        allowed.update(
            db.scalars(select(Run.snapshot).where(Run.sheet == claim.sheet, Run.claim == claim.id))
        )
    return _stored(db, digest if digest in allowed else None, f"{digest} is not an input of this claim")


def confirming_input(db: Db, claim: Claim, digest: str, baselines: str) -> Blob:
    """Asking for the slice spends it, and puts its `baselines` on record, before a byte of it is sent."""
    sheet = find_sheet(db, claim.sheet)
    if not leases.renew_confirmation(db, claim, sheet):
        raise Conflict(f"this claim may no longer confirm {sheet.name}", "superseded")
    if digest != terms_of(used_release(db, sheet.name)).slice:
        if digest in _inputs_of(db, sheet):
            return db.service.blobs.blob(digest)
        model = db.scalar(select(Run.model_digest).filter_by(sheet=sheet.name, model_digest=digest).limit(1))
        return _stored(db, model, f"{digest} is not an input of this claim")
    if sheet.rehearsal:
        return db.service.blobs.blob(digest)
    if open_slice(db, sheet.name):
        data = SliceOpened(slice=digest, baselines=baselines)
        append(db, claim.member, sheet.name, data)
    return db.service.sealed.blob(digest)
