"""Routes for finding runs, and for their records and files."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from msgspec import json

from keepgate.protocol import FileName
from keepgate.signing import Digest
from keepgate_service.downloads import Download, attachment
from keepgate_service.fields import MAX_ID, Passphrase, Reason
from keepgate_service.paging import Page
from keepgate_service.runs import control, files
from keepgate_service.runs.schemas import RunInputs, RunSummary, RunView
from keepgate_service.store.datasets import find_dataset
from keepgate_service.store.keys import unlock
from keepgate_service.store.rows import rows_of_run
from keepgate_service.store.sheets import definition_named
from keepgate_service.views import run_lists
from keepgate_service.views.run_table import runs_csv
from keepgate_service.views.runs import find_run, model_suffix, read_run
from keepgate_service.web import BYTES, NumberInPath, Owner, Reader, ServiceDep, answer, quick_read

router = APIRouter(prefix="/v1/runs", tags=["runs"])

Wanted = Annotated[run_lists.RunFilter, Query()]


@router.get("", response_model=Page[RunSummary])
def list_runs(service: ServiceDep, _: Reader, wanted: Wanted) -> Response:
    """Runs a page at a time, filtered and sorted."""
    with service.read() as db:
        return Response(json.encode(run_lists.plain_page(db, wanted)), media_type="application/json")


@router.get(".csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
def export_runs(service: ServiceDep, _: Reader, wanted: Wanted) -> StreamingResponse:
    """All runs that match the filters, as CSV, with each setting and metric that any of them has."""
    return StreamingResponse(runs_csv(service, wanted), media_type="text/csv", headers=attachment("runs.csv"))


@router.get("/{run}", response_model=RunView)
async def get_run(service: ServiceDep, _: Reader, run: NumberInPath) -> Response:
    """A run's state, checkpoints, attempts and record."""
    return await quick_read(service, lambda: answer(read_run(service, run)))


@router.post("/{run}/stop")
def stop_run(service: ServiceDep, caller: Owner, run: NumberInPath, body: Reason | None = None) -> RunView:
    """Stop one run."""
    with service.write() as db:
        found = find_run(db, run)
        control.stop(db, caller, found.sheet, body.reason if body else None, only=run)
    return read_run(service, run)


@router.post("/{run}/retry")
def retry_run(service: ServiceDep, caller: Owner, run: NumberInPath, body: Passphrase) -> RunView:
    """Queue one failed run again. Needs the owner's passphrase."""
    unlocked = unlock(service, caller, body.passphrase)
    with service.write() as db:
        found = find_run(db, run)
        control.retry(db, unlocked, found.sheet, only=run)
    return read_run(service, run)


@router.get("/{run}/model", response_class=Download, responses=BYTES)
def get_model(service: ServiceDep, _: Reader, run: NumberInPath) -> Download:
    """Download a run's model."""
    with service.read() as db:
        found = find_run(db, run)
        return Download(files.run_model(db, found), f"run-{run}{model_suffix(db, found)}")


@router.get("/{run}/rows", response_class=Download, responses=BYTES)
def get_rows(service: ServiceDep, _: Reader, run: NumberInPath) -> Download:
    """Download a run's latest results by row on the panel: safetensors, with a column for each metric."""
    with service.read() as db:
        return Download(rows_of_run(db, find_run(db, run)), f"run-{run}-rows.safetensors")


@router.get("/{run}/log", response_class=Download, responses=BYTES)
def get_log(
    service: ServiceDep,
    _: Reader,
    run: NumberInPath,
    attempt: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None,
) -> Download:
    """Download a run's log: of its last attempt, or of the one named."""
    with service.read() as db:
        return Download(files.run_log(db, find_run(db, run), attempt), f"run-{run}.log")


@router.get("/{run}/outputs/{name}", response_class=Download, responses=BYTES)
def get_output(service: ServiceDep, _: Reader, run: NumberInPath, name: FileName) -> Download:
    """Download a file that the run left."""
    with service.read() as db:
        return Download(files.run_output(db, find_run(db, run), name), name)


@router.get("/{run}/inputs")
def get_inputs(service: ServiceDep, _: Reader, run: NumberInPath) -> RunInputs:
    """What is needed to replay a run: its sheet, its dataset and the model it started from."""
    with service.read() as db:
        found = find_run(db, run)
        return RunInputs(
            sheet=definition_named(db, found.sheet).canonical.decode(),
            manifest=find_dataset(db, found.dataset).manifest,
            start=files.start_of(db, found),
        )


@router.get("/{run}/inputs/{digest}", response_class=Download, responses=BYTES)
def get_input(service: ServiceDep, _: Reader, run: NumberInPath, digest: Digest) -> Download:
    """Download one file that the run was given."""
    with service.read() as db:
        return Download(files.run_input(db, find_run(db, run), digest), digest)
