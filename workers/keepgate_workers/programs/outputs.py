"""What a trainer leaves in `outputs/`: storing it, and laying a stored model out again.

A few plain files are stored one by one. Anything more is stored whole, as one archive.
"""

import contextlib
import os
import shutil
import tarfile
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from keepgate.protocol import MAX_OUTPUTS, FileName
from keepgate_workers.log import Log
from keepgate_workers.programs.weights import (
    is_side_file,
    likeliest_weights,
    looks_like_weights,
    weights_digest,
)

ARCHIVE = "outputs.tar"
# Tells our archive from a model that is itself a tar file.
ARCHIVE_MARK = {"comment": "keepgate outputs 1"}
# Larger files in the archive are not stored a second time by themselves.
MOST_BYTES_STORED_TWICE = 16 * 2**20
MOST_LEFT_OUT_NOTED = 20
FILE_NAME = TypeAdapter(FileName)


@dataclass(frozen=True)
class Outputs:
    files: dict[str, Path]
    model: Path | None
    weights: str | None


def is_file_name(name: object) -> bool:
    try:
        FILE_NAME.validate_python(name)
    except ValidationError:
        return False
    return True


def mend_links(folder: Path, seen_as: Path) -> None:
    """Make relative each link that names a place in the folder by the path that the program knew."""
    for parent, _, others in () if folder.is_symlink() else folder.walk():
        for link in filter(Path.is_symlink, (parent / name for name in others)):
            for known in {seen_as, seen_as.parent.resolve() / seen_as.name}:
                if (target := link.readlink()).is_relative_to(known):
                    link.unlink()
                    link.symlink_to(os.path.relpath(folder / target.relative_to(known), parent))


def collect(folder: Path, archive: Path, log: Log, *, all_is_model: bool) -> Outputs:
    """Call this once the program has ended. `archive` is where to write one, if it is needed."""
    entries, folder_links = _entries(folder, log)
    files = {name: path for name, path in entries.items() if path.is_file()}
    of_model = {name: files[name] for name in (files if all_is_model else _of_model(files))}
    weights = weights_digest(of_model)
    plain = {name: path for name, path in files.items() if is_file_name(name)}
    is_lone = not all_is_model and len(of_model) == 1 and _is_named_model(*of_model)
    if len(plain) == len(files) <= MAX_OUTPUTS and (is_lone or not of_model):
        return Outputs(plain, next(iter(of_model.values())) if weights else None, weights)
    with tarfile.open(archive, "w", pax_headers=ARCHIVE_MARK, dereference=True) as tar:
        for name, path in entries.items():
            tar.add(path, name, recursive=False, filter=_without_circumstances)
        for name, target in folder_links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
    small = [name for name, path in plain.items() if path.stat().st_size <= MOST_BYTES_STORED_TWICE]
    stored = {name: plain[name] for name in small[: MAX_OUTPUTS - 1]} | {ARCHIVE: archive}
    return Outputs(stored, archive if weights else None, weights)


def lay_out(model: Path, place: Path) -> None:
    """Put a stored model at `place`: a copy of a lone file, or a folder with what an archive holds."""
    with contextlib.suppress(tarfile.ReadError), tarfile.open(model, "r:") as tar:
        if tar.pax_headers == ARCHIVE_MARK:
            place.mkdir(exist_ok=True)
            tar.extractall(place, filter=_undated)
            return
    shutil.copyfile(model, place)


def main_entry(folder: Path) -> Path:
    """The file or folder to offer as `model`, of the outputs in `folder`."""
    named = sorted(filter(_is_named_model, os.listdir(folder)))  # noqa: PTH208
    return folder / next(iter(likeliest_weights(named)), "")


def _is_named_model(name: str) -> bool:
    return name.partition("/")[0].partition(".")[0] == "model"


def _of_model(names: Collection[str]) -> list[str]:
    named = list(filter(_is_named_model, names))
    if all(map(is_side_file, named)):
        named += [name for name in names if looks_like_weights(name) and name not in named]
    return named


def _without_circumstances(member: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = 0o755 if member.mode & 0o100 else 0o644
    return member.replace(mtime=0, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)


def _undated(member: tarfile.TarInfo, place: str) -> tarfile.TarInfo:
    """The archive dates everything 1970, and a program could not put such a file in a zip."""
    return tarfile.data_filter(member, place).replace(mtime=time.time(), deep=False)


def _entries(folder: Path, log: Log) -> tuple[dict[str, Path], dict[str, str]]:
    """By relative path: files and folders, and where each link to a folder leads.

    A link to anywhere else is left out, since it could name a secret of the worker's.
    """
    entries: dict[str, Path] = {}
    folder_links = {}
    left_out = []
    root = folder.parent.resolve() / folder.name
    for parent, folders, others in () if root.is_symlink() else root.walk():
        entries |= {str((parent / name).relative_to(root)): parent / name for name in folders}
        for path in (parent / name for name in others):
            target = Path(os.path.realpath(path))
            if target.is_relative_to(root) and target.is_file():
                entries[str(path.relative_to(root))] = target
            elif target.is_relative_to(root) and target.is_dir():
                folder_links[str(path.relative_to(root))] = os.path.relpath(target, parent)
            else:
                left_out.append(path.relative_to(root))
    for path in sorted(left_out)[:MOST_LEFT_OUT_NOTED]:
        log.note(f"outputs/{path} was not stored: it is no file, folder or link within outputs/")
    return dict(sorted(entries.items())), dict(sorted(folder_links.items()))
