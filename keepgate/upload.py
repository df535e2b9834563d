"""A multipart body that opens one file at a time. httpx2's own needs thousands open for a large corpus."""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from keepgate.errors import KeepgateError

CHUNK_BYTES = 2**20


def multipart(
    parts: Sequence[tuple[str, Path]], progress: Callable[[int, int], None]
) -> tuple[dict[str, str], Iterator[bytes]]:
    """The headers and body that send each path as a file of the named field."""
    for _, path in parts:
        if not path.is_file():
            raise KeepgateError(f"{path} is not a regular file; name the files that hold the text")
    boundary = secrets.token_hex(16)
    heads = [_head(boundary, field, path.name) for field, path in parts]
    tail = f"--{boundary}--\r\n".encode()
    total = sum(path.stat().st_size for _, path in parts)

    def body() -> Iterator[bytes]:
        sent = 0
        for head, (_, path) in zip(heads, parts, strict=True):
            yield head
            with path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk
                    progress(sent := sent + len(chunk), total)
            yield b"\r\n"
        yield tail

    return {
        "Content-Type": f"multipart/form-data; boundary={boundary}",
        "Content-Length": str(total + sum(len(head) + 2 for head in heads) + len(tail)),
    }, body()


def _head(boundary: str, field: str, filename: str) -> bytes:
    plain = re.sub(r'[\x00-\x1f"\\]', "_", filename)
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="{field}"; filename="{plain}"\r\n\r\n'
    return head.encode(errors="replace")
