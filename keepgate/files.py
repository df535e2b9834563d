"""What the service and the workers both do with files."""

import errno
import hashlib
import mmap
import os
from pathlib import Path

CHUNK_BYTES = 2**20
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def mapped(path: Path) -> memoryview:
    """A read-only view of a file, which takes no memory of its own and outlives the file's name."""
    with path.open("rb") as file:
        is_empty = not os.fstat(file.fileno()).st_size
        return memoryview(b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def path_from(folder: Path, written: str) -> Path:
    """As a shell reads it. `Path.expanduser` would take `./~a` for a home, and raise if there is none."""
    return folder / os.path.expanduser(written)  # noqa: PTH111


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, survive a crash."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
