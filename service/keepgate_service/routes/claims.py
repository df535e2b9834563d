"""Routes by which a worker takes work and reports on it."""

from contextlib import AbstractContextManager

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from keepgate import protocol
from keepgate.errors import KeepgateError
from keepgate.files import NO_ROOM
from keepgate.protocol import Id
from keepgate.signing import Digest
from keepgate_service.context import Service
from keepgate_service.downloads import Download
from keepgate_service.errors import Conflict, NoRoom
from keepgate_service.pods.places import find_pod
from keepgate_service.problems import OUTAGES
from keepgate_service.runs import claims, files, leases, preparing, queue, reports, trouble, verdicts
from keepgate_service.runs.claims import find_claim
from keepgate_service.runs.pieces import take_in_pieces
from keepgate_service.store import faults
from keepgate_service.store.accounts import Caller
from keepgate_service.store.sheets import find_sheet
from keepgate_service.web import BYTES, ServiceDep, Worker, answer, receive_file

router = APIRouter(prefix="/v1/claims", tags=["claims"])


@router.post("", response_model=protocol.Claim, responses={204: {"description": "There is no work"}})
def claim_work(service: ServiceDep, caller: Worker, body: protocol.ClaimRequest) -> Response:
    """Give a pod the next released work that it can do. The same id gives the same claim."""
    # Idle pods ask often, and should not queue for the writer lock to hear "nothing".
    with service.read() as db:
        if not claims.was_claimed(db, body.id) and not queue.may_have_work(
            db, find_pod(db, caller, body.pod)
        ):
            return Response(status_code=204)
    with service.write() as db:
        claim = claims.claim_work(db, caller, find_pod(db, caller, body.pod), body.id)
    return answer(claim) if claim else Response(status_code=204)


def _taking_results(service: Service, caller: Caller, claim: str) -> AbstractContextManager[None]:
    """While its worker brings results that cannot be taken, a sheet stays aside and nobody takes over."""
    step = "take its results, which wait on their worker"
    return faults.noted(
        service,
        step,
        lambda db: find_sheet(db, find_claim(db, caller, claim).sheet),
        (KeepgateError, *OUTAGES),
    )


@router.post("/{claim}/report", response_model=protocol.Directions)
def report(service: ServiceDep, caller: Worker, claim: Id, body: protocol.Report) -> Response:
    """Take a worker's checkpoints and endings, and tell it which runs to stop or drop."""
    with _taking_results(service, caller, claim):
        return answer(take_in_pieces(service, caller, claim, body))


@router.post("/{claim}/confirm", status_code=204)
def confirm(service: ServiceDep, caller: Worker, claim: Id, body: protocol.Confirmation) -> None:
    """Take the scores on the fresh slice."""
    with _taking_results(service, caller, claim):
        scores = preparing.prepare_confirmation(service, caller, claim, body)
        with service.write() as db:
            reports.take_confirmation(db, caller, claim, body, scores)


@router.get("/{claim}/files/{digest}", response_class=Download, responses=BYTES)
def get_file(service: ServiceDep, caller: Worker, claim: Id, digest: Digest) -> Download:
    """Download a file that the claim needs. Fetching a sealed slice spends it."""
    with service.read() as db:
        if (found := find_claim(db, caller, claim)).kind == "train":
            return Download(files.training_input(db, found, digest), digest)
        baselines = verdicts.fresh_baselines(db, find_sheet(db, found.sheet))
    with service.write() as db:
        return Download(files.confirming_input(db, find_claim(db, caller, claim), digest, baselines), digest)


@router.put("/{claim}/files/{digest}", status_code=204, openapi_extra={"requestBody": BYTES[200]})
async def put_file(service: ServiceDep, caller: Worker, claim: Id, digest: Digest, request: Request) -> None:
    """Upload a file that a run made, under its SHA-256."""

    def look() -> tuple[bool, bool]:
        with service.read() as db:
            found = find_claim(db, caller, claim)
            return leases.may_upload(db, found), bool(found.blocked_by)

    def note_room(lack: str | None) -> None:
        with service.write() as db:
            trouble.note_room(db, find_claim(db, caller, claim), lack)

    wanted, was_blocked = await run_in_threadpool(look)
    if await run_in_threadpool(service.blobs.has, digest):
        return
    if not wanted:
        raise Conflict("this claim holds no run any more", "superseded")
    try:
        await receive_file(service, request, digest)
    except (NoRoom, OSError) as error:
        if isinstance(error, NoRoom) or error.errno in NO_ROOM:
            await run_in_threadpool(note_room, getattr(error, "strerror", None) or str(error))
        raise
    if was_blocked:
        await run_in_threadpool(note_room, None)
