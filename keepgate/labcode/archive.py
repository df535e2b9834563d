"""A folder as a tar file whose bytes depend only on its files' names, contents and executable bits."""

# The service starts without this.
__lazy_modules__ = ["keepgate.labcode.ignoring"]

import hashlib
import io
import re
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from keepgate.errors import KeepgateError
from keepgate.labcode.ignoring import kept_files
from keepgate.labcode.secret_scan import SECRET_NAME, secret_in

MAX_FILE_BYTES = 32 * 2**20
MAX_FOLDER_BYTES = 256 * 2**20
MAX_FILES = 10_000
# Compiled Python would run in place of the source that the reviewer read.
NEVER_ARCHIVED = (".git", "__pycache__", ".DS_Store", "Thumbs.db", ".ipynb_checkpoints")
# Control characters, line separators, marks that reorder what is shown, and halves of a surrogate pair.
MISLEADING = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
IGNORE_IT = "list it in .gitignore and untrack it"
LEAVE_OUT = f"remove it, or {IGNORE_IT}"
NO_FILES = "the folder has no file to archive; see that git does not ignore them all"

type LeaveOut = Callable[[Path], bool]


class CodeError(KeepgateError):
    """A lab's folder cannot be pinned as it is."""


@dataclass(frozen=True)
class ArchivedFile:
    path: str
    size: int
    executable: bool
    digest: str
    offset: int
    """Where its content starts in the archive."""


def write_archive(folder: Path, target: Path, leave_out: LeaveOut = lambda path: False) -> list[str]:
    """Archive what git would not ignore, and give the files' names."""
    folder = folder.resolve()
    members, total = [], 0
    for path in _files(folder, leave_out):
        member, status = tarfile.TarInfo(_name_in(folder, path)), path.stat()
        member.size, member.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
        members.append((member, path))
        total += member.size
        _check_entry(member.name, member.size, len(members), total)
    if not members:
        raise CodeError(NO_FILES)
    with tarfile.open(target, "w") as archive:
        for member, path in sorted(members, key=lambda pair: pair[0].name):
            _refuse_secrets(member.name, content := path.read_bytes())
            archive.addfile(member, io.BytesIO(content))
    return [member.name for member, _ in members]


def list_archive(file: BinaryIO, *, is_new: bool = True) -> list[ArchivedFile]:
    """Refuses any archive that could unpack to something other than what this lists.

    Only a new one is held to today's limits and searched for secrets, so that a staged one always opens.
    """
    files: list[ArchivedFile] = []
    total = 0
    for member in plain_files(file):
        total += member.size
        if is_new:
            _check_entry(member.name, member.size, len(files) + 1, total)
        file.seek(member.offset_data)
        content = file.read(member.size)
        if is_new:
            _refuse_secrets(member.name, content)
        digest, executable = hashlib.sha256(content).hexdigest(), bool(member.mode & 0o100)
        files.append(ArchivedFile(member.name, member.size, executable, digest, member.offset_data))
    if not files:
        raise CodeError(NO_FILES)
    return files


def plain_files(file: BinaryIO) -> Iterator[tarfile.TarInfo]:
    """An archive's members. Refuses any that is not a file with a place of its own inside the folder."""
    names: dict[str, None] = {}
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                name, parts = member.name, member.name.split("/")
                if not member.isreg() or member.issparse() or {"", ".", "..", *NEVER_ARCHIVED} & {*parts}:
                    raise CodeError(f"the archive holds {name!r}, which is not a plain file of the folder")
                folders = accumulate(parts[:-1], "{}/{}".format)
                if name <= next(reversed(names), "") or any(folder in names for folder in folders):
                    raise CodeError(f"the archive holds {name!r} twice, or out of order")
                names[name] = None
                yield member
    except tarfile.TarError as error:
        raise CodeError(f"this is not an archive of code: {error}") from None


def _refuse_secrets(name: str, content: bytes) -> None:
    if what := secret_in(content):
        raise CodeError(f"{name} seems to hold {what}, and reviewers would read it; {LEAVE_OUT}")


def _name_in(folder: Path, path: Path) -> str:
    """As `relative_to` gives it, which takes longer than archiving the file."""
    return "/".join(path.parts[len(folder.parts) :])


def _check_entry(name: str, size: int, count: int, total: int) -> None:
    if MISLEADING.search(name):
        raise CodeError(f"the name {name!r} has a character that a reviewer could not see; rename the file")
    if SECRET_NAME.fullmatch(name.rpartition("/")[2]):
        raise CodeError(f"{name} looks like a secret, and reviewers would read it; {LEAVE_OUT}")
    if size > MAX_FILE_BYTES:
        limit = f"{MAX_FILE_BYTES // 2**20} MiB, the most for a file of code"
        raise CodeError(f"{name} is larger than {limit}; name it in `weights`, or {IGNORE_IT}")
    if count > MAX_FILES or total > MAX_FOLDER_BYTES:
        limit = f"{MAX_FILES:,} files or {MAX_FOLDER_BYTES // 2**20} MiB"
        raise CodeError(f"at {name} the folder passes {limit}; find what is not code, {IGNORE_IT}")


def _files(folder: Path, leave_out: LeaveOut) -> Iterator[Path]:
    """Links come last, since each must lead to one of the files."""
    files, links = set(), []
    for path in kept_files(folder, lambda path: _is_never_archived(path) or leave_out(path)):
        if path.is_symlink():
            links.append(path)
        else:
            files.add(path)
            yield path
    for path in links:
        if not (path.is_file() and path.resolve() in files):
            link = f"{_name_in(folder, path)} is a link to {path.readlink()}"
            raise CodeError(f"{link}, which is not a file of the archive; copy it in, or {IGNORE_IT}")
        yield path


def _is_never_archived(path: Path) -> bool:
    is_environment = path.is_dir() and ((path / "pyvenv.cfg").exists() or (path / "conda-meta").exists())
    return is_environment or path.name in NEVER_ARCHIVED
