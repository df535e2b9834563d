"""Objects as the files of one folder, which is where a lab keeps them unless it is told otherwise."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from keepgate.files import CHUNK_BYTES, mapped, sync


class Listed(NamedTuple):
    key: str
    size: int
    modified: float


class Backend(Protocol):
    """A `Folder` or a `Bucket`. Every failure is an OSError, and a missing object a FileNotFoundError."""

    def move_in(self, key: str, path: Path, *, durable: bool = True) -> None:
        """Store a scratch file, which may be gone afterwards. No reader ever sees a part of it."""

    def size(self, key: str) -> int: ...

    def chunks(self, key: str, start: int = 0) -> Iterator[bytes]: ...

    def view(self, key: str) -> memoryview: ...

    def copy_to(self, key: str, target: Path) -> None: ...

    def listed(self, prefix: str = "") -> Iterator[Listed]: ...

    def delete(self, key: str) -> None: ...


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    def move_in(self, key: str, path: Path, *, durable: bool = True) -> None:
        path.chmod(0o400)
        if durable:
            sync(path)
        path.replace(self.path / key)
        if durable:
            sync(self.path)

    def size(self, key: str) -> int:
        return (self.path / key).stat().st_size

    def chunks(self, key: str, start: int = 0) -> Iterator[bytes]:
        with (self.path / key).open("rb") as file:
            file.seek(start)
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def view(self, key: str) -> memoryview:
        return mapped(self.path / key)

    def copy_to(self, key: str, target: Path) -> None:
        shutil.copyfile(self.path / key, target)

    def listed(self, prefix: str = "") -> Iterator[Listed]:
        for path in self.path.glob(f"{prefix}*"):
            with suppress(FileNotFoundError):
                if path.is_file():
                    status = path.stat()
                    yield Listed(path.name, status.st_size, status.st_mtime)

    def delete(self, key: str) -> None:
        (self.path / key).unlink(missing_ok=True)
