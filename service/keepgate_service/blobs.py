"""Files named by their SHA-256. Once a call returns, the file survives a crash and never changes.

A store may be far away and its files large, so call nothing here while the write lock is held.
"""

import hashlib
import io
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

from keepgate.canonical import sha256_hex
from keepgate.errors import KeepgateError
from keepgate.files import digest_of
from keepgate_service.folder_store import Backend, Folder

ABANDONED_SECONDS = 24 * 3600
DIGEST = re.compile("[0-9a-f]{64}")


def open_backend(folder: Path, url: str | None) -> Backend:
    """The folder itself, or the one of the same name in the bucket at `url`."""
    if not url:
        return Folder(folder)
    try:
        from keepgate_service.bucket_store import Bucket
    except ImportError:
        raise KeepgateError("KEEPGATE_BLOB_URL needs boto3: pip install 'keepgate[s3]'") from None
    return Bucket(url, folder.name)


class BlobStore:
    def __init__(self, folder: Path, url: str | None = None) -> None:
        """`folder` holds this machine's scratch files, and the stored ones too unless there is a `url`."""
        self.backend = open_backend(folder, url)
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)

    def blob(self, digest: str) -> "Blob":
        return Blob(self, digest)

    def has(self, digest: str) -> bool:
        try:
            self.size(digest)
        except FileNotFoundError:
            return False
        return True

    def size(self, digest: str) -> int:
        return self.backend.size(digest)

    def digests(self) -> list[str]:
        return sorted(each.key for each in self.backend.listed() if DIGEST.fullmatch(each.key))

    def chunks(self, digest: str, start: int = 0) -> Iterator[bytes]:
        return self.backend.chunks(digest, start)

    def read(self, digest: str) -> bytes:
        """All of a small file."""
        return b"".join(self.chunks(digest))

    def view(self, digest: str) -> memoryview:
        """All of a file that may be large. In a folder, only the parts that are looked at are read."""
        return self.backend.view(digest)

    def copy_to(self, digest: str, target: Path) -> None:
        """For a library or a child process that needs a file of its own."""
        self.backend.copy_to(digest, target)

    def put(self, content: bytes) -> str:
        digest = sha256_hex(content)
        return digest if self.has(digest) else self.put_chunks([content])

    def put_all(self, contents: list[bytes]) -> list[str]:
        return [self.put(content) for content in contents]

    def put_chunks(self, chunks: Iterable[bytes]) -> str:
        digest = hashlib.sha256()
        with self.incoming() as path:
            with path.open("wb") as file:
                for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
            return self.adopt(path, digest.hexdigest())

    def adopt(self, path: Path, digest: str | None = None) -> str:
        """Move in a file made under any store's `scratch`. Give `digest` only if you hashed it yourself."""
        digest = digest or digest_of(path)
        self.backend.move_in(digest, path)
        return digest

    @contextmanager
    def incoming(self) -> Iterator[Path]:
        """A scratch file to fill and `adopt`. It is removed if that never happens."""
        descriptor, name = tempfile.mkstemp(dir=self.scratch)
        os.close(descriptor)
        try:
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)

    def clear_scratch(self) -> None:
        """Remove what a killed process left. Other processes may be at work here, hence the wait."""
        for path in self.scratch.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)


class Blob(NamedTuple):
    """Names a file without touching it."""

    store: BlobStore
    digest: str

    def open(self, mode: Literal["rb"] = "rb") -> BinaryIO:
        """For reading a part of the file, wherever it lies."""
        return io.BufferedReader(_Reader(self))


class _Reader(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self._blob, self._size, self._position = blob, blob.store.size(blob.digest), 0
        self._chunks: Iterator[bytes] | None = None
        self._pending = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if position != self._position:
            self._position, self._chunks, self._pending = position, None, memoryview(b"")
        return position

    def readinto(self, buffer: Any) -> int:
        if not self._pending and self._position < self._size:
            self._chunks = self._chunks or self._blob.store.chunks(self._blob.digest, self._position)
            self._pending = memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._pending))
        buffer[:count], self._pending = self._pending[:count], self._pending[count:]
        self._position += count
        return count
