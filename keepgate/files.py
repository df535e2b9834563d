"""What the service and the workers both do with files."""

import errno
import hashlib
import mmap
import os
import threading
from collections.abc import Iterable
from pathlib import Path

CHUNK_BYTES = 2**20
# Of a download. Starting a thread for fewer would cost much of what it saves.
CHUNKS_HASHED_AT_ONCE = 64
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class RunningDigest:
    """A SHA-256 that another thread works out, while a large file is still coming."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._pending: list[bytes] = []
        self._hashing: threading.Thread | None = None

    def update(self, chunk: bytes) -> None:
        self._pending.append(chunk)
        if len(self._pending) >= CHUNKS_HASHED_AT_ONCE:
            self._hashing = threading.Thread(target=self._feed, args=(self._take_pending(),))
            self._hashing.start()

    def hexdigest(self) -> str:
        self._feed(self._take_pending())
        return self._hash.hexdigest()

    def reset(self) -> None:
        self._take_pending()
        self._hash = hashlib.sha256()

    def _take_pending(self) -> list[bytes]:
        """Waits until the chunks before them are hashed."""
        if self._hashing:
            self._hashing.join()
        pending, self._pending = self._pending, []
        return pending

    def _feed(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            self._hash.update(chunk)


def mapped(path: Path) -> memoryview:
    """A read-only view of a file, which takes no memory of its own and outlives the file's name."""
    with path.open("rb") as file:
        is_empty = not os.fstat(file.fileno()).st_size
        return memoryview(b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, survive a crash."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
