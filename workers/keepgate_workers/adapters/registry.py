"""The commands that a worker's operator has registered, and their digests."""

import hashlib
import json
import os
import secrets
import shlex
import shutil
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from keepgate.errors import KeepgateError
from keepgate.files import digest_of
from keepgate_kernels.trainers import TRAINERS

# A program is gone for a moment while it is rebuilt. No sheet can pin this digest.
MISSING = secrets.token_hex(32)


@dataclass(frozen=True)
class Command:
    name: str
    words: tuple[str | Path, ...]
    """The program and its arguments; those that named files at registration are absolute paths."""

    def digest(self) -> str:
        """A lone program's SHA-256, or that of all the words, with each file standing as its own SHA-256.

        Paths are left out, so that pods may keep the same files in different places.
        """
        try:
            parts = [
                _file_digest(word, word.stat().st_ctime_ns) if isinstance(word, Path) else [word]
                for word in self.words
            ]
        except OSError:
            return MISSING
        return str(parts[0]) if len(parts) == 1 else hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@lru_cache(maxsize=256)
def _file_digest(path: Path, changed_ns: int) -> str:
    return digest_of(path)


def parse_command(registration: str) -> Command:
    """Read `NAME=PROGRAM ARGUMENT...`, quoted as for a shell. No shell ever runs it."""
    name, _, line = registration.partition("=")
    name = name.strip()
    try:
        # A path with a space in it has usually lost its quotes to the operator's own shell.
        words = [line] if _is_file(line) else shlex.split(line)
    except ValueError as error:
        raise KeepgateError(f"cannot read the command {name!r}: {error}") from error
    if not name or not words:
        raise KeepgateError(f"cannot register {registration!r}: write it as NAME=PROGRAM")
    if name in TRAINERS:
        raise KeepgateError(f"{name} is a built-in trainer; register the command under another name")
    program = shutil.which(Path(words[0]).expanduser() if words[0].startswith("~") else words[0])
    if program is None:
        raise KeepgateError(
            f"cannot register {name}: {words[0]} is not an executable file here or on PATH; "
            "give its path, and check that it is marked executable"
        )
    arguments = (Path(word).absolute() if _is_file(word) else word for word in words[1:])
    return Command(name, (Path(program).absolute(), *arguments))


def _is_file(word: str) -> bool:
    # Unlike Path.is_file, this takes a word too long to be a file name.
    return os.path.isfile(word)  # noqa: PTH113
