"""From the folder that a sheet names to the files that it pins. Needs no service."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from keepgate.files import digest_of, path_from
from keepgate.labcode.archive import CodeError, write_archive
from keepgate.labcode.line_endings import refuse_crlf
from keepgate.labcode.lock import lock_folder
from keepgate.labcode.strays import is_sheet
from keepgate.sheet.document import Code
from keepgate.sheet.parts import CodePins
from keepgate.sheet.problems import SheetError
from keepgate.sheet.source import read_source
from keepgate.sheet.typed import typed, validated


@dataclass(frozen=True)
class Package:
    pins: CodePins
    files: dict[str, Path]
    """By digest: the archive, the lock, and the weights that the sheet named by a path."""


def written_code(text: str | bytes) -> Code | None:
    """None if the sheet names no folder, or so badly that parsing it will say what is wrong."""
    try:
        source = read_source(text, "sheet")
    except SheetError:
        return None
    return validated(source, source.at("trainer"), Code, typed(source, source.at("trainer"), Code))[0]


def package_of(text: str | bytes, sheet_file: Path, scratch: Path) -> Package | None:
    """Paths are from the sheet's file. No sheet is archived."""
    code = written_code(text)
    return _package(code, sheet_file, scratch) if code else None


def _package(code: Code, sheet_file: Path, scratch: Path) -> Package:
    folder = path_from(sheet_file.parent, code.code)
    if not folder.is_dir():
        raise CodeError(f"there is no folder {folder}; `code` is a path from the sheet's file")
    files, digests, apart = {}, {}, {sheet_file.resolve()}

    def add(path: Path) -> str:
        files[digest := digest_of(path)] = path
        return digest

    for name, written in code.weights.items():
        if digest := re.fullmatch("(?:sha256:)?([0-9a-fA-F]{64})", written):
            digests[name] = digest[1].lower()
        elif (path := path_from(sheet_file.parent, written)).is_file():
            digests[name] = add(path)
            apart.add(path.resolve())
        else:
            raise CodeError(f"the weights `{name}` are neither a file nor a SHA-256 digest: {path}")
    archive, lock = scratch / "code.tar", scratch / "lock.txt"
    named = [Path(word).as_posix() for word in (*shlex.split(code.train), *shlex.split(code.predict))]
    wanted = {folder.resolve() / name for name in named}

    def leave_out(path: Path) -> bool:
        real = path.resolve() if path.is_symlink() and path.exists() else path
        return real in apart or (path not in wanted and is_sheet(path))

    archived = set(write_archive(folder, archive, leave_out))
    for name in named:
        if name.endswith((".py", ".sh")) and name not in archived and not re.search("[=\\s]", name):
            why = "git ignores" if (folder / name).exists() else f"is not in {folder}"
            raise CodeError(f"the sheet's commands name {name}, which {why}")
    programs = {Path(shlex.split(command)[0]).as_posix() for command in (code.train, code.predict)}
    for name in sorted(archived.intersection(named)):
        # A worker gives a `.py` file to Python, whatever its first line says.
        refuse_crlf(folder / name, is_program=name in programs and not name.endswith(".py"))
    python, locked = lock_folder(folder, sorted(archived.intersection(named)))
    lock.write_text(locked, encoding="utf-8")
    pins = CodePins(archive=add(archive), lock=add(lock) if locked else None, python=python, weights=digests)
    return Package(pins, files)
