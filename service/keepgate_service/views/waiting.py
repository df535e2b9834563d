"""Why a sheet is not moving, and who can move it."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import bindparam, func, select

from keepgate_service.context import Db
from keepgate_service.errors import Refusal
from keepgate_service.models import Dataset, LedgerEntry, Pod, Review, Run, StagedSheet
from keepgate_service.releases import gate
from keepgate_service.runs.queue import most_runs, wanted_code
from keepgate_service.runs.trouble import trouble_of
from keepgate_service.states import SheetState, Status
from keepgate_service.store.inherited import pins_for
from keepgate_service.store.sheets import definition_of

MOST_REMEMBERED = 1024

Need = Literal["review", "amendment", "release", "sheet", "hold", "worker", "retry", "attention"]


class Wait(NamedTuple):
    needs: Need
    why: str


_LAST_ENTRY = select(LedgerEntry.hash).order_by(LedgerEntry.seq.desc()).limit(1)
_HISTORIES = select(
    StagedSheet.name,
    _LAST_ENTRY.where(LedgerEntry.sheet == StagedSheet.name).scalar_subquery(),
    select(func.max(Review.id)).where(Review.verdict == "NOT_FIT").scalar_subquery(),
    select(func.max(Dataset.id)).scalar_subquery(),
).where(StagedSheet.name.in_(bindparam("names")), StagedSheet.state.in_((SheetState.STAGED, SheetState.FIT)))
_PODS = select(Pod)
_LAST_REASON = (
    select(Run.reason)
    .where(Run.sheet == bindparam("name"), Run.status == Status.QUEUED, Run.reason.is_not(None))
    .limit(1)
)
_known: dict[tuple[object, ...], Wait | None] = {}


def waits_of(db: Db, sheets: Sequence[StagedSheet]) -> Iterator[Wait | None]:
    """For a list that is read again and again. It only informs; the gate works everything out anew.

    If a sheet is not released and builds on no other, its wait depends only on its own entries, on
    rejections, and on which datasets overlap. So it is remembered until one of those changes.
    """
    rows = db.ask(_HISTORIES, names=[sheet.name for sheet in sheets]).all() if sheets else ()
    histories = {row.name: tuple(row) for row in rows}
    for sheet in sheets:
        history = histories.get(sheet.name)
        wait = _known.get(history) if history else None
        if not wait:
            wait = wait_of(db, sheet)
            if history and not definition_of(db, sheet).builds_on:
                if len(_known) >= MOST_REMEMBERED:
                    _known.clear()
                _known[history] = wait
        yield wait


def wait_of(db: Db, sheet: StagedSheet) -> Wait | None:
    case = gate.Case(db, sheet)
    match sheet.state:
        case SheetState.STAGED | SheetState.FIT if why := gate.review_outdated(case):
            return Wait("review", why)
        case SheetState.STAGED:
            return Wait("review", f"it waits for a TEST FITNESS review by someone other than {sheet.lab}")
        case SheetState.NOT_FIT:
            return Wait(
                "amendment", f"it was found NOT_FIT, and waits for {sheet.lab} to amend or withdraw it"
            )
        case SheetState.FIT:
            try:
                gate.check(gate.RELEASABLE, case)
                pins_for(db, definition_of(db, sheet), nonce="")
            except Refusal as refusal:
                return Wait("sheet", refusal.reason)
            return Wait("release", "it waits for the owner's release")
    if trouble := trouble_of(db, sheet):
        return Wait("attention", trouble)
    if not (wanted := wanted_code(db, sheet)):
        return None
    if refused := gate.refusal(gate.START, case):
        return Wait("hold" if refused.code == "held" else "release", refused.reason)
    return Wait("worker", _missing_worker(db, sheet, wanted))


def _missing_worker(db: Db, sheet: StagedSheet, wanted: dict[str, str]) -> str:
    pods = [pod for pod in db.peek(_PODS) if sheet.device in pod.devices]
    if not pods:
        what = "a GPU" if sheet.device == "cuda" else "the host device"
        return f"no worker with {what} has joined; start one with `keepgate worker`"
    definition = definition_of(db, sheet)
    for trainer, digest in wanted.items():
        if any(most_runs(pod, definition, trainer) for pod in pods):
            continue
        if definition.kind == "lab_code":
            return f"no {sheet.device} worker runs labs' code; start one with `--run-lab-code`"
        held = {offer["code_digest"] for pod in pods for offer in pod.trainers if offer["name"] == trainer}
        if not (held := held - {None}):
            return f"no {sheet.device} worker has the trainer {trainer}"
        return (
            f"it pins {trainer} at code digest {digest[:8]}, and the workers have "
            f"{', '.join(sorted(each[:8] for each in held))}; match the worker to it, or stage it again"
        )
    reason = db.ask(_LAST_REASON, name=sheet.name).scalar()
    return "it waits for a worker to be free" + (
        f"; the last attempt ended because {reason}" if reason else ""
    )
