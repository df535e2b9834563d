"""A lab's code, read straight from its archive, which no program can reach."""

import os
import shutil
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from keepgate.labcode.archive import plain_files
from keepgate_workers.inputs import DatasetFile

# Every copy is the same, in its dates too. A zip file takes none before 1980, in whatever time zone.
FILE_DATE = datetime(1980, 1, 3, tzinfo=UTC).timestamp()


class Code:
    def __init__(self, archive: DatasetFile) -> None:
        with archive.path.open("rb") as file:
            members = list(plain_files(file))
        self.files = {each.name: archive.buffer[each.offset_data :][: each.size] for each in members}
        self._executables = {member.name for member in members if member.mode & 0o100}
        self._shared_folder = archive.path.with_suffix(".files")

    @cached_property
    def shared_copy(self) -> Path:
        """No program may be able to write to it. It lasts as long as the archive does."""
        shutil.rmtree(self._shared_folder, ignore_errors=True)
        self.unpack(self._shared_folder)
        return self._shared_folder

    def unpack(self, folder: Path, names: Iterable[str] | None = None) -> None:
        """Every file, or those named. For small files `tarfile` takes five times as long."""
        paths = {name: f"{folder}/{name}" for name in (self.files if names is None else names)}
        for parent in set(map(os.path.dirname, paths.values())):
            Path(parent).mkdir(parents=True, exist_ok=True)
        for name, path in paths.items():
            mode = 0o755 if name in self._executables else 0o644
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(self.files[name])
            os.utime(path, (FILE_DATE, FILE_DATE))


_READ: WeakKeyDictionary[DatasetFile, Code] = WeakKeyDictionary()


def code_in(archive: DatasetFile) -> Code:
    """An archive is listed once, for as long as the worker keeps it."""
    if archive not in _READ:
        _READ[archive] = Code(archive)
    return _READ[archive]
