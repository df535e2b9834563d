"""Why a sheet is not moving, and who can move it."""

from typing import Literal, NamedTuple

from sqlalchemy import select

from keepgate_service.context import Db
from keepgate_service.errors import Refusal
from keepgate_service.models import Pod, Run, StagedSheet
from keepgate_service.releases import gate
from keepgate_service.runs.queue import most_runs, wanted_code
from keepgate_service.runs.trouble import trouble_of
from keepgate_service.states import SheetState, Status
from keepgate_service.store.inherited import pins_for
from keepgate_service.store.sheets import definition_of

Need = Literal["review", "amendment", "release", "sheet", "hold", "worker", "retry", "attention"]


class Wait(NamedTuple):
    needs: Need
    why: str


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
                return Wait("sheet", _reason(sheet, refusal))
            return Wait("release", "it waits for the owner's release")
    if trouble := trouble_of(db, sheet):
        return Wait("attention", trouble)
    if not (wanted := wanted_code(db, sheet)):
        return None
    if refused := gate.refusal(gate.START, case):
        return Wait("hold" if refused.code == "held" else "release", _reason(sheet, refused))
    return Wait("worker", _missing_worker(db, sheet, wanted))


def _reason(sheet: StagedSheet, refusal: Refusal) -> str:
    return str(refusal).removeprefix(f"{sheet.name}: ")


def _missing_worker(db: Db, sheet: StagedSheet, wanted: dict[str, str]) -> str:
    pods = [pod for pod in db.scalars(select(Pod)) if sheet.device in pod.devices]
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
    queued = Run.sheet == sheet.name, Run.status == Status.QUEUED, Run.reason.is_not(None)
    reason = db.scalar(select(Run.reason).where(*queued).limit(1))
    return "it waits for a worker to be free" + (
        f"; the last attempt ended because {reason}" if reason else ""
    )
