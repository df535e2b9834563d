"""Files named by their SHA-256. Once a call returns, the file survives a crash and never changes.

A store may be far away and its files large, so call nothing here while the write lock is held.
"""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keepgate.canonical import sha256_hex
from keepgate.files import digest_of
from keepgate_service.folder_store import Backend, Folder

ABANDONED_SECONDS = 24 * 3600


class BlobStore:
    def __init__(self, folder: Path, backend: Backend | None = None) -> None:
        """With no backend, the files lie in `folder`. Either way it holds this process's scratch files."""
        self.folder = folder
        self.backend = backend or Folder(folder)
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)

    def path(self, digest: str) -> Path:
        return self.folder / digest

    def has(self, digest: str) -> bool:
        try:
            self.size(digest)
        except FileNotFoundError:
            return False
        return True

    def size(self, digest: str) -> int:
        return self.backend.size(digest)

    def digests(self) -> list[str]:
        return sorted(each.key for each in self.backend.listed())

    def chunks(self, digest: str, start: int = 0) -> Iterator[bytes]:
        return self.backend.chunks(digest, start)

    def read(self, digest: str) -> bytes:
        """All of a small file."""
        return b"".join(self.chunks(digest))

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
