"""Files named by their SHA-256. Once a call returns, the file survives a crash and never changes."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keepgate.canonical import sha256_hex
from keepgate.files import digest_of, sync

ABANDONED_SECONDS = 24 * 3600


class BlobStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)

    def path(self, digest: str) -> Path:
        return self.folder / digest

    def has(self, digest: str) -> bool:
        return self.path(digest).exists()

    def digests(self) -> list[str]:
        return sorted(path.name for path in self.folder.iterdir() if path.is_file())

    def read(self, digest: str) -> bytes:
        return self.path(digest).read_bytes()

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

    def put(self, content: bytes) -> str:
        return self.put_all([content])[0]

    def put_all(self, contents: list[bytes]) -> list[str]:
        digests = [sha256_hex(content) for content in contents]
        for digest, content in zip(digests, contents, strict=True):
            if not self.has(digest):
                with self.incoming() as path:
                    path.write_bytes(content)
                    self._move_in(path, digest)
        sync(self.folder)
        return digests

    def adopt(self, path: Path, digest: str | None = None) -> str:
        """Move in a file that was made under `scratch`. Give `digest` only if you hashed it yourself."""
        digest = digest or digest_of(path)
        self._move_in(path, digest)
        sync(self.folder)
        return digest

    def _move_in(self, path: Path, digest: str) -> None:
        path.chmod(0o400)
        sync(path)
        path.replace(self.path(digest))
