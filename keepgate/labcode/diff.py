"""What changed between two versions of a lab's code."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

# Comparing lines takes time that grows faster than the files do.
MAX_COMPARED_BYTES = 256 * 2**10
MAX_DIFF_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Version:
    """Of one file."""

    digest: str
    size: int
    executable: bool
    read: Callable[[], bytes]


class FileChange(BaseModel):
    path: str
    change: Literal["added", "removed", "changed"]
    diff: str | None
    """As a unified diff, or null for a file that is not text or is too large to compare."""


def as_text(content: bytes) -> str | None:
    return None if b"\0" in content else content.decode(errors="backslashreplace")


def diff_code(old: Mapping[str, Version], new: Mapping[str, Version]) -> list[FileChange]:
    changes, room = [], MAX_DIFF_BYTES
    for path in sorted(old.keys() | new.keys()):
        before, after = old.get(path), new.get(path)
        if before and after and (before.digest, before.executable) == (after.digest, after.executable):
            continue
        size = max(each.size for each in (before, after) if each)
        diff = _unified(before, after) if size <= min(room, MAX_COMPARED_BYTES) else None
        room -= size if diff else 0
        change: Literal["added", "removed", "changed"] = "changed" if before else "added"
        changes.append(FileChange(path=path, change=change if after else "removed", diff=diff))
    return changes


def _unified(before: Version | None, after: Version | None) -> str | None:
    if before and after and before.digest == after.digest:
        return "It is now executable." if after.executable else "It is no longer executable."
    old, new = (as_text(each.read()) if each else "" for each in (before, after))
    if old is None or new is None:
        return None
    # Only at line feeds, so that any other line break shows as the character that it is.
    lines = difflib.unified_diff(old.split("\n") if old else [], new.split("\n") if new else [], lineterm="")
    return "\n".join(list(lines)[2:])
