"""Request bodies that came ahead in parts, so that no proxy's limit or broken connection stops a large one.

The parts are in the lab's store, where any API process finds them. A member sees only its own.
"""

import hashlib
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass

from keepgate.canonical import sha256_hex
from keepgate_service.blobs import ABANDONED_SECONDS
from keepgate_service.context import Service
from keepgate_service.errors import Conflict, NoRoom
from keepgate_service.folder_store import Folder
from keepgate_service.threads import in_threads

# What a body must leave free, so that the database can go on.
RESERVE_BYTES = 16 * 2**20


def require_room(service: Service, size: int) -> None:
    disk = shutil.disk_usage(service.blobs.scratch)
    free = max(0, disk.free - min(RESERVE_BYTES, disk.total // 16))
    if size > free:
        raise NoRoom(f"the disk has {free:,} bytes free, and this needs {size:,}")


@dataclass(frozen=True)
class Upload:
    service: Service
    member: str
    digest: str
    """The SHA-256 of the whole body."""

    @property
    def _prefix(self) -> str:
        return f"{sha256_hex(self.member.encode())[:16]}-{self.digest}-"

    def add(self, offset: int, part: bytes) -> None:
        with self.service.blobs.incoming() as path:
            path.write_bytes(part)
            # A part that a crash damages fails the whole body's digest, and is sent again.
            self.service.parts.move_in(f"{self._prefix}{offset:016}", path, durable=False)

    def _spans(self) -> Iterator[tuple[str, int, int]]:
        """Each part up to the first gap, with its bytes that overlap the last, and where it ends."""
        position = 0
        for part in sorted(self.service.parts.listed(self._prefix)):
            offset = int(part.key.removeprefix(self._prefix))
            if offset <= position < offset + part.size:
                yield part.key, position - offset, offset + part.size
                position = offset + part.size

    def received(self) -> int:
        return max((end for *_, end in self._spans()), default=0)

    def chunks(self, size: int) -> Iterator[bytes]:
        """The body. Its end comes only if it is whole and has its digest."""
        if (received := self.received()) < size:
            # In a folder, the parts and the whole need room side by side.
            require_room(self.service, size + (size - received) * isinstance(self.service.parts, Folder))
            raise Conflict(f"only {received:,} of this body's {size:,} bytes have come", "incomplete")
        digest = hashlib.sha256()
        for part in in_threads(lambda span: b"".join(self.service.parts.chunks(*span[:2])), self._spans()):
            digest.update(part)
            yield part
        if digest.hexdigest() != self.digest:
            raise Conflict("the parts of this body do not have its SHA-256; send them again", "damaged")

    def discard(self) -> None:
        for part in list(self.service.parts.listed(self._prefix)):
            self.service.parts.delete(part.key)


def clear_abandoned(service: Service) -> None:
    service.blobs.clear_scratch()
    for part in list(service.parts.listed()):
        if time.time() - part.modified > ABANDONED_SECONDS:
            service.parts.delete(part.key)
