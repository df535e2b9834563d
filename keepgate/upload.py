"""Request bodies that can be read again from any byte, with one file open at a time."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from keepgate.canonical import sha256_hex
from keepgate.errors import KeepgateError
from keepgate.files import CHUNK_BYTES

BODY_HEADER = "Keepgate-Body"
"""`DIGEST SIZE`, on a request whose body went ahead in parts."""
DATASET_FIELDS = ("files", "training", "panel", "practice", "sealed", "masks", "tokenizer")
MAX_DATASET_FILES = 200_000
# What systems and tools leave in a folder, besides hidden files.
LITTER = ("Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__", "_SUCCESS")

Paths = str | Path | Iterable[str | Path] | None


class Body:
    """Bytes and files, end to end. `progress` is told how many bytes have been sent, out of how many."""

    def __init__(
        self,
        *pieces: bytes | Path,
        digest: str | None = None,
        progress: Callable[[int, int], None] = lambda sent, total: None,
    ) -> None:
        self._pieces = [
            (each, len(each) if isinstance(each, bytes) else each.stat().st_size) for each in pieces
        ]
        self._digest = digest
        self.size = sum(size for _, size in self._pieces)
        self.progress = progress

    def digest(self) -> str:
        if self._digest is None:
            running = hashlib.sha256()
            for part in self.parts(0, CHUNK_BYTES):
                running.update(part)
            self._digest = running.hexdigest()
        return self._digest

    def parts(self, start: int, part_bytes: int) -> Iterator[bytes]:
        """The body from `start` on. Every part but the last is `part_bytes` long."""
        pending, room = list[bytes](), part_bytes
        for piece, size in self._pieces:
            while start < size:
                pending.append(chunk := _read(piece, start, min(size - start, room)))
                start, room = start + len(chunk), room - len(chunk)
                if not room:
                    yield b"".join(pending)
                    pending, room = [], part_bytes
            start -= size
        if pending:
            yield b"".join(pending)


def _read(piece: bytes | Path, start: int, count: int) -> bytes:
    if isinstance(piece, bytes):
        return piece[start : start + count]
    with piece.open("rb", buffering=0) as file:
        if len(chunk := os.pread(file.fileno(), count, start)) < count:
            raise KeepgateError(f"{piece} changed while it was being sent; send it again once it is whole")
    return chunk


def multipart(
    fields: Mapping[str, Paths], progress: Callable[[int, int], None]
) -> tuple[dict[str, str], Body]:
    """The headers and body that send each field's files, and those in its folders."""
    parts = []
    for field, paths in fields.items():
        for name, path in _files([paths] if isinstance(paths, str | Path) else paths or ()):
            parts.append((field, name, path))
            if len(parts) > MAX_DATASET_FILES:
                raise KeepgateError(
                    f"a dataset takes at most {MAX_DATASET_FILES:,} files; put them in Parquet"
                )
            if not path.is_file():
                raise KeepgateError(f"{path} is not a regular file; name the files that hold the data")
    # The same files give the same body, so that an upload resumes when its command is run again.
    boundary = sha256_hex(ascii([(path, path.stat().st_ctime_ns) for *_, path in parts]).encode())[:32]
    pieces: list[bytes | Path] = []
    for field, name, path in parts:
        pieces += [_head(boundary, field, name), path, b"\r\n"]
    body = Body(*pieces, f"--{boundary}--\r\n".encode(), progress=progress)
    return {"Content-Type": f"multipart/form-data; boundary={boundary}"}, body


def _files(paths: Iterable[str | Path]) -> Iterator[tuple[str, Path]]:
    """Each with the name to send. A folder's files are named from the folder on."""
    roots: set[str] = set()
    for path in map(Path, paths):
        if not path.is_dir():
            yield path.name, path
            continue
        root = path.resolve().name or "folder"
        roots.add(root := f"{root} ({len(roots) + 1})" if root in roots else root)
        is_empty = True
        for folder, folders, files in os.walk(path, onerror=_unreadable, followlinks=True):
            folders[:] = _wanted(folders)
            inside = "/".join((root, *Path(folder).relative_to(path).parts))
            for name in _wanted(files):
                is_empty = False
                yield f"{inside}/{name}", Path(folder, name)
        if is_empty:
            raise KeepgateError(f"the folder {path} holds no files")


def _wanted(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(".") and name not in LITTER)


def _unreadable(error: OSError) -> None:
    raise KeepgateError(f"cannot read {error.filename}: {error.strerror}")


def _head(boundary: str, field: str, filename: str) -> bytes:
    plain = re.sub(r'[\x00-\x1f"\\]', "_", filename)
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="{field}"; filename="{plain}"\r\n\r\n'
    return head.encode(errors="replace")
