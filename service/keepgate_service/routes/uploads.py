"""Routes for a large body that is sent ahead in parts."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from keepgate.files import NO_ROOM
from keepgate.signing import Digest
from keepgate_service.errors import NoRoom, TooLarge
from keepgate_service.limits import largest_body
from keepgate_service.uploads import Upload
from keepgate_service.web import BYTES, Sender, ServiceDep

router = APIRouter(prefix="/v1/uploads", tags=["uploads"])


class Received(BaseModel):
    received: int
    """How many bytes have come, from the first on, with no gap."""


@router.put("/{digest}/{offset}", status_code=204, openapi_extra={"requestBody": BYTES[200]})
async def put_part(
    service: ServiceDep, caller: Sender, digest: Digest, offset: Annotated[int, Path(ge=0)], request: Request
) -> None:
    """Send one part of a large body ahead of its request, which then says `Keepgate-Body: DIGEST SIZE`."""
    part, upload = await request.body(), Upload(service, caller.name, digest)
    if offset + len(part) > (limit := largest_body(service)):
        raise TooLarge(f"no request may carry more than {limit:,} bytes")
    try:
        await run_in_threadpool(upload.add, offset, part)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        # The lab needs the room that the other parts take.
        await run_in_threadpool(upload.discard)
        raise NoRoom(f"the service's disk has no room for this ({error.strerror})") from error


@router.get("/{digest}")
def get_upload(service: ServiceDep, caller: Sender, digest: Digest) -> Received:
    """How much of a body has come, so that its upload can resume."""
    return Received(received=Upload(service, caller.name, digest).received())
