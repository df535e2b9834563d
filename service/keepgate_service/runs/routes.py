from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from keepgate.protocol import FileName
from keepgate.signing import Digest
from keepgate_service.datasets.catalog import find_dataset
from keepgate_service.fields import MAX_ID, Passphrase, Reason
from keepgate_service.members.keys import unlock
from keepgate_service.paging import Page
from keepgate_service.runs import control, files, views
from keepgate_service.runs.schemas import RunInputs, RunSummary, RunView
from keepgate_service.runs.views import find_run, run_view
from keepgate_service.sheets.lookup import definition_named
from keepgate_service.web import BYTES, NumberInPath, Owner, Reader, Running, answer

router = APIRouter(prefix="/v1/runs", tags=["runs"])

Wanted = Annotated[views.RunFilter, Query()]


def download(path: Path, filename: str) -> FileResponse:
    """As an attachment, so that no browser shows a trainer's file as a page of ours."""
    headers = {"X-Content-Type-Options": "nosniff"}
    return FileResponse(path, filename=filename, media_type="application/octet-stream", headers=headers)


@router.get("", response_model=Page[RunSummary])
def list_runs(service: Running, _: Reader, wanted: Wanted) -> Response:
    with service.read() as db:
        return answer(views.list_runs(db, wanted))


@router.get(".csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
def export_runs(service: Running, _: Reader, wanted: Wanted) -> StreamingResponse:
    wanted.cursor = None
    return StreamingResponse(views.runs_csv(service, wanted), media_type="text/csv")


@router.get("/{run}", response_model=RunView)
def get_run(service: Running, _: Reader, run: NumberInPath) -> Response:
    with service.read() as db:
        return answer(run_view(db, find_run(db, run)))


@router.post("/{run}/stop")
def stop_run(service: Running, caller: Owner, run: NumberInPath, body: Reason | None = None) -> RunView:
    with service.write() as db:
        found = find_run(db, run)
        control.stop(db, caller, found.sheet, body.reason if body else None, only=run)
        return run_view(db, found)


@router.post("/{run}/retry")
def retry_run(service: Running, caller: Owner, run: NumberInPath, body: Passphrase) -> RunView:
    unlocked = unlock(service, caller, body.passphrase)
    with service.write() as db:
        found = find_run(db, run)
        control.retry(db, unlocked, found.sheet, only=run)
        return run_view(db, found)


@router.get("/{run}/model", response_class=FileResponse, responses=BYTES)
def get_model(service: Running, _: Reader, run: NumberInPath) -> FileResponse:
    with service.read() as db:
        found = find_run(db, run)
        suffix = "model" if definition_named(db, found.sheet).is_command else "safetensors"
        return download(files.run_model(db, found), f"run-{run}.{suffix}")


@router.get("/{run}/log", response_class=FileResponse, responses=BYTES)
def get_log(
    service: Running,
    _: Reader,
    run: NumberInPath,
    attempt: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None,
) -> FileResponse:
    with service.read() as db:
        return download(files.run_log(db, find_run(db, run), attempt), f"run-{run}.log")


@router.get("/{run}/outputs/{name}", response_class=FileResponse, responses=BYTES)
def get_output(service: Running, _: Reader, run: NumberInPath, name: FileName) -> FileResponse:
    with service.read() as db:
        return download(files.run_output(db, find_run(db, run), name), name)


@router.get("/{run}/inputs")
def get_inputs(service: Running, _: Reader, run: NumberInPath) -> RunInputs:
    with service.read() as db:
        found = find_run(db, run)
        return RunInputs(
            sheet=definition_named(db, found.sheet).canonical.decode(),
            manifest=find_dataset(db, found.dataset).manifest,
            start=files.start_of(db, found),
        )


@router.get("/{run}/inputs/{digest}", response_class=FileResponse, responses=BYTES)
def get_input(service: Running, _: Reader, run: NumberInPath, digest: Digest) -> FileResponse:
    with service.read() as db:
        return download(files.run_input(db, find_run(db, run), digest), digest)
