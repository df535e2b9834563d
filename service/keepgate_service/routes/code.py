"""Routes for uploading and reading a lab's own code."""

from pathlib import PurePosixPath
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from keepgate.signing import Digest
from keepgate_service.downloads import OCTETS, Download, attachment
from keepgate_service.models import LabFile
from keepgate_service.routes.sheets import RevisionNumber
from keepgate_service.store.accounts import READERS
from keepgate_service.store.sheets import find_sheet
from keepgate_service.views import code as views
from keepgate_service.web import BYTES, Anyone, Lab, NameInPath, ServiceDep, receive_file

router = APIRouter(prefix="/v1", tags=["code"])
PathInCode = Annotated[str, Query(min_length=1, max_length=4096)]


@router.put("/code/{digest}", status_code=204, openapi_extra={"requestBody": BYTES[200]})
async def put_code_file(service: ServiceDep, caller: Lab, digest: Digest, request: Request) -> None:
    """Upload, under its SHA-256, a file that a sheet will pin: an archive of code, its lock, or weights."""

    def is_uploaded() -> bool:
        with service.read() as db:
            return db.get(LabFile, digest) is not None

    def remember() -> None:
        with service.write() as db:
            db.merge(LabFile(digest=digest))

    if not await run_in_threadpool(is_uploaded):
        await receive_file(service, request, digest)
        await run_in_threadpool(remember)


@router.get("/sheets/{name}/code")
def get_code(
    service: ServiceDep, caller: Anyone, name: NameInPath, revision: RevisionNumber = None
) -> views.CodeView:
    """The files, dependencies and commands of a sheet's own code."""
    caller.require(*READERS, sheet=name)
    with service.read() as db:
        return views.code_view(db, find_sheet(db, name), revision)


@router.get("/sheets/{name}/code/file", response_class=Response, responses=BYTES)
def get_code_file(
    service: ServiceDep, caller: Anyone, name: NameInPath, path: PathInCode, revision: RevisionNumber = None
) -> Response:
    """Download one file of a sheet's code."""
    caller.require(*READERS, sheet=name)
    with service.read() as db:
        content = views.code_file(db, find_sheet(db, name), revision, path)
    return Response(content, media_type=OCTETS, headers=attachment(PurePosixPath(path).name))


@router.get("/sheets/{name}/code/archive", response_class=Download, responses=BYTES)
def get_code_archive(
    service: ServiceDep, caller: Anyone, name: NameInPath, revision: RevisionNumber = None
) -> Download:
    """Download a sheet's code as the tar file that it pins."""
    caller.require(*READERS, sheet=name)
    with service.read() as db:
        code = views.required_code(db, find_sheet(db, name), revision)
    return Download(service.blobs.blob(code.archive), f"{name}.tar")


@router.get("/sheets/{name}/code/diff")
def get_code_diff(
    service: ServiceDep,
    caller: Anyone,
    name: NameInPath,
    old: RevisionNumber = None,
    new: RevisionNumber = None,
) -> views.CodeDiff:
    """What changed in a sheet's code since its last revision, or since its parent."""
    caller.require(*READERS, sheet=name)
    with service.read() as db:
        return views.code_diff(db, caller, find_sheet(db, name), old, new)
