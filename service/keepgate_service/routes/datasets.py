"""Routes for adding and reading datasets."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from python_multipart.multipart import parse_options_header
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from keepgate.errors import KeepgateError
from keepgate.manifest import read_manifest
from keepgate.signing import Digest
from keepgate.upload import DATASET_FIELDS
from keepgate_service.datasets.adding import add
from keepgate_service.datasets.inputs import Inputs
from keepgate_service.datasets.recipe import DatasetError, Recipe
from keepgate_service.datasets.schemas import AddedDataset, DatasetView, describe
from keepgate_service.datasets.upload import Form
from keepgate_service.datasets.vouching import vouch
from keepgate_service.downloads import Download
from keepgate_service.errors import Invalid, NotFound
from keepgate_service.fields import Name, Passphrase
from keepgate_service.models import Dataset
from keepgate_service.paging import Page, page
from keepgate_service.problems import explain
from keepgate_service.store.datasets import find_dataset, require_unused_name
from keepgate_service.store.keys import unlock
from keepgate_service.web import BYTES, Lab, NameInPath, Owner, Paged, Reader, ServiceDep

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

LINES = "application/x-ndjson"
FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
FORM = {"type": "object", "properties": dict.fromkeys(DATASET_FIELDS, FILES)}
# The body is described by hand because it goes straight to disk: FastAPI would hold small files in memory.
UPLOAD: dict[str, Any] = {
    "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": FORM}}}
}


class NewDataset(Recipe):
    name: Name


async def _cleanup() -> AsyncIterator[contextlib.AsyncExitStack]:
    """Unwound once the answer is sent, or the client has gone."""
    async with contextlib.AsyncExitStack() as stack:
        yield stack


async def _receive(request: Request, folder: Path) -> Inputs:
    kind, options = parse_options_header(request.headers.get("content-type"))
    boundary = options.get(b"boundary", b"")
    if kind != b"multipart/form-data" or not re.fullmatch(rb"[ -~]{1,70}", boundary):
        raise Invalid("send the files as multipart/form-data, in fields called `files`")
    with contextlib.closing(Form(boundary.decode(), folder)) as form:
        async for chunk in request.stream():
            await run_in_threadpool(form.take, chunk)
    try:
        return form.inputs()
    except DatasetError as error:
        raise Invalid(str(error), "dataset") from None


@router.post(
    "",
    status_code=201,
    response_model=AddedDataset,
    responses={
        200: {"description": "Lines of progress, then `dataset` or `problem`", "content": {LINES: {}}}
    },
    openapi_extra=UPLOAD,
)
async def add_dataset(
    service: ServiceDep,
    caller: Lab,
    new: Annotated[NewDataset, Query()],
    request: Request,
    cleanup: Annotated[contextlib.AsyncExitStack, Depends(_cleanup)],
) -> AddedDataset | Response:
    """Answers once the dataset is built, or with `Accept: application/x-ndjson` streams its progress."""

    def check_name() -> None:
        with service.read() as db:
            require_unused_name(db, new.name)

    await run_in_threadpool(check_name)
    folder = Path(tempfile.mkdtemp(dir=service.blobs.scratch))
    cleanup.push_async_callback(run_in_threadpool, lambda: shutil.rmtree(folder, ignore_errors=True))
    inputs = await _receive(request, folder)
    steps = add(service, caller.name, new.name, folder, inputs, Recipe(**new.model_dump(exclude={"name"})))
    cleanup.push_async_callback(steps.aclose)

    async def lines() -> AsyncIterator[bytes]:
        try:
            async for step in steps:
                yield (
                    step
                    if isinstance(step, bytes)
                    else b'{"dataset": %b}\n' % step.model_dump_json().encode()
                )
        except (KeepgateError, OperationalError, OSError) as error:
            yield b'{"problem": %b}\n' % bytes(explain(error).body)

    if LINES in request.headers.get("accept", ""):
        return StreamingResponse(lines(), media_type=LINES)
    (added,) = [step async for step in steps if isinstance(step, AddedDataset)]
    return added


@router.post("/{name}/vouch")
def vouch_for_dataset(service: ServiceDep, caller: Owner, name: NameInPath, body: Passphrase) -> DatasetView:
    """In a restored lab, state that no lab has seen the dataset's slices. Needs the owner's passphrase."""
    unlocked = unlock(service, caller, body.passphrase)
    with service.write() as db:
        vouch(db, unlocked, name)
    with service.read() as db:
        return describe(db, find_dataset(db, name))


@router.get("")
def list_datasets(service: ServiceDep, _: Reader, paging: Paged) -> Page[DatasetView]:
    """The datasets, a page at a time."""
    with service.read() as db:
        rows, cursor = page(db, select(Dataset), Dataset.id, paging)
        return Page(items=[describe(db, row) for row in rows], next_cursor=cursor)


@router.get("/{name}")
def get_dataset(service: ServiceDep, _: Reader, name: NameInPath) -> DatasetView:
    """A dataset's manifest, and which of its slices are still sealed."""
    with service.read() as db:
        return describe(db, find_dataset(db, name))


@router.get("/{name}/files/{digest}", response_class=Download, responses=BYTES)
def get_dataset_file(service: ServiceDep, _: Reader, name: NameInPath, digest: Digest) -> Download:
    """Download the training split, the panel or the tokenizer, by its digest in the manifest."""
    with service.read() as db:
        if digest not in read_manifest(find_dataset(db, name).manifest).run_inputs:
            raise NotFound(f"{digest} is not a file of {name} that labs may read")
    return Download(service.blobs.blob(digest), digest)
