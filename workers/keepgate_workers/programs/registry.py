"""The commands that a worker's operator has registered: what each pins, and a private copy of just that."""

import hashlib
import json
import os
import re
import secrets
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile, pairwise, takewhile
from pathlib import Path

from keepgate.errors import KeepgateError
from keepgate.files import digest_of
from keepgate.labcode.line_endings import refuse_crlf

# A program is gone for a moment while it is rebuilt. No sheet can pin this digest.
MISSING = secrets.token_hex(32)
PIN_ONLY = "+"
NEVER_PINNED = ("__pycache__", ".git")
MAX_FOLDER_FILES = 10_000
HOME_PATH = re.compile(r"^([^=\s]*=)?(~[\w.-]*/)")
INTERPRETER = re.compile(r"python[\d.]*|torchrun|(ba|z)?sh")


@dataclass(frozen=True)
class FileOption:
    """A word such as `--config=/lab/conf.yaml`."""

    name: str
    path: Path

    def __str__(self) -> str:
        return f"{self.name}={self.path}"


type Word = str | Path | FileOption


@dataclass(frozen=True)
class Command:
    name: str
    words: tuple[Word, ...]
    """The program and its arguments; those that named files or folders are absolute paths."""
    also_pinned: tuple[Path, ...] = ()

    def digest(self) -> str:
        """A lone program's SHA-256, or that of all the words, with files and folders standing as theirs.

        Paths are left out, so that pods may keep the same files in different places.
        """
        try:
            parts = list(map(_pinned, self.words))
            parts += [{PIN_ONLY: _content(path)} for path in self.also_pinned]
        except (OSError, KeepgateError):
            return MISSING
        return str(parts[0]) if len(parts) == 1 else hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def module_folder(self) -> Path | None:
        """Where Python must look for the module after `-m`, if that is pinned."""
        folders = (folder for path in self.also_pinned for folder in (path.parent, path))
        return next((folder for folder in folders if _module_in(folder, self.words)), None)

    def copied_to(self, folder: Path) -> "Command":
        """The same command, run from copies that lie beside one another as the originals do."""

        def copy(path: Path) -> Path:
            place = folder / Path(os.path.normpath(path)).relative_to(path.anchor)
            for name, file in _files_in(path).items() if path.is_dir() else [("", path)]:
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (place / name).unlink(missing_ok=True)
                shutil.copy(file, place / name)
            if path.is_dir():
                place.mkdir(parents=True, exist_ok=True)
            return place

        # An interpreter, such as a virtual environment's, finds its libraries from where it is installed.
        staying = {word for word in self.words[:-1] if isinstance(word, Path) and _is_compiled(word)}

        def moved(word: Word) -> Word:
            if isinstance(word, FileOption):
                return word if _is_compiled(word.path) else FileOption(word.name, copy(word.path))
            return word if isinstance(word, str) or word in staying else copy(word)

        return Command(self.name, tuple(map(moved, self.words)), tuple(map(copy, self.also_pinned)))


def _module_in(folder: Path, words: Sequence[Word]) -> Path | None:
    """The package or file in this folder that `python -m` would run, for a command with these words."""
    after = list(dropwhile(lambda word: not INTERPRETER.fullmatch(Path(str(word)).name), words))[1:]
    # After a script, `-m` is an option of the script's own.
    options = takewhile(lambda word: not isinstance(word, Path), after)
    module = next((word for option, word in pairwise(options) if option == "-m"), None)
    if not (isinstance(module, str) and all(map(str.isidentifier, parts := module.split(".")))):
        return None
    for file in (Path(*parts, "__main__.py"), Path(*parts).with_suffix(".py")):
        if _is_there(folder / file):
            return folder / file.parts[0]
    return None


def _is_compiled(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.X_OK)):
        return False
    with path.open("rb") as file:
        return b"\0" in file.read(16)


def _pinned(word: Word) -> object:
    if isinstance(word, FileOption):
        return [word.name, _content(word.path)]
    return _content(word) if isinstance(word, Path) else [word]


def _content(path: Path) -> object:
    if path.is_dir():
        return {name: _content(file) for name, file in _files_in(path).items()}
    return _file_digest(path, path.stat().st_ctime_ns)


def _files_in(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for parent, folders, files in folder.walk(follow_symlinks=True):
        folders[:] = [name for name in folders if name not in NEVER_PINNED]
        found |= {str((parent / name).relative_to(folder)): parent / name for name in files}
        if len(found) > MAX_FOLDER_FILES:
            raise KeepgateError(
                f"{folder} has over {MAX_FOLDER_FILES:,} files, too many to pin; if it is not code, "
                f"join it to its option, as in --data={folder}"
            )
    return {name: path for name, path in sorted(found.items()) if path.is_file()}


@lru_cache(maxsize=4 * MAX_FOLDER_FILES)
def _file_digest(path: Path, changed_ns: int) -> str:
    return digest_of(path)


def parse_command(registration: str) -> Command:
    """Read `NAME=PROGRAM ARGUMENT... [+ PATH...]`, quoted as for a shell. No shell ever runs it."""
    name, _, line = registration.partition("=")
    name = name.strip()
    try:
        # A path with a space in it has usually lost its quotes to the operator's own shell.
        words = [line] if _is_there(_from_home(line)) else shlex.split(line)
    except ValueError as error:
        raise KeepgateError(f"cannot read the command {name!r}: {error}") from error
    cut = words.index(PIN_ONLY) if PIN_ONLY in words else len(words)
    words, extra = list(map(_from_home, words[:cut])), list(map(_from_home, words[cut + 1 :]))
    if not name or not words:
        raise KeepgateError(f"cannot register {registration!r}: write it as NAME=PROGRAM")
    program = shutil.which(words[0])
    if program is None:
        raise KeepgateError(
            f"cannot register {name}: {words[0]} is not an executable file here or on PATH; "
            "give its path, and check that it is marked executable"
        )
    if absent := [word for word in extra if not _is_there(word)]:
        raise KeepgateError(f"cannot register {name}: there is no file or folder {absent[0]} to pin")
    _check_script(name, words)
    found = (Path(program).absolute(), *map(_argument, words[1:]))
    also_pinned = tuple(Path(word).absolute() for word in extra)
    if (module := _module_in(Path.cwd(), found)) and not any(map(module.is_relative_to, also_pinned)):
        also_pinned += (module,)
    for word in (*found, *also_pinned):
        if isinstance(word, Path) and word.is_dir():
            _files_in(word)
        elif isinstance(word, Path):
            refuse_crlf(word, is_program=word == found[0])
    return Command(name, found, also_pinned)


def _from_home(word: str) -> str:
    """With the `~` of a path expanded, at the start of the word or after its `=`."""
    return HOME_PATH.sub(lambda found: (found[1] or "") + os.path.expanduser(found[2]), word)  # noqa: PTH111


def _check_script(name: str, words: Sequence[str]) -> None:
    """Only an interpreter's script is sure to be an input: another program's `out.py` may not exist yet."""
    script = next((word for word in words[1:] if not word.startswith("-") or word in ("-m", "-c")), "")
    is_script = INTERPRETER.fullmatch(Path(words[0]).name) and script.endswith((".py", ".sh"))
    if is_script and not (_is_there(script) or shutil.which(script)):
        raise KeepgateError(f"cannot register {name}: there is no file {script}; give its path from here")


def _argument(word: str) -> Word:
    # A folder needs a slash, since a subcommand or `outputs` may share its name by chance.
    if _is_there(word) and ("/" in word or Path(word).is_file()):
        return Path(word).absolute()
    # A relative value is left to mean a file of the run, as in `--config=config.json`.
    option, _, value = word.partition("=")
    if value.startswith("/") and _is_there(value) and Path(value).is_file():
        return FileOption(option, Path(value))
    return word


def _is_there(word: str | Path) -> bool:
    # Unlike Path's methods, these take a word too long to be a file name.
    return os.path.isfile(word) or os.path.isdir(word)  # noqa: PTH112, PTH113
