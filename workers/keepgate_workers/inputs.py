"""A dataset's files: checked against their digests, kept on disk between claims, and mapped into memory."""

import secrets
import shutil
import tempfile
import weakref
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from keepgate.files import digest_of, mapped
from keepgate.manifest import Manifest
from keepgate.tensors import tensors_in
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Array

# Two datasets' training split, panel, baselines and tokenizer.
FILES_KEPT = 8

Save = Callable[[str, Path], None]
"""Writes the file with this SHA-256 to the path, having checked it."""


class DatasetFile:
    """A read-only view of a file, which takes no memory of its own and outlives the file's name."""

    def __init__(self, path: Path, vocabulary: int | None) -> None:
        self.path = path
        self._vocabulary = vocabulary
        self.changed_at = path.stat().st_ctime_ns
        self.buffer = mapped(path)

    @property
    def content(self) -> bytes:
        """A copy in memory, for a small file."""
        return bytes(self.buffer)

    def copy_to(self, target: Path) -> None:
        target.write_bytes(self.buffer)

    def tensor(self, name: str) -> Array:
        return tensors_in(self.buffer)[name]

    @cached_property
    def corpus(self) -> Corpus:
        assert self._vocabulary, "only a dataset of tokens has a corpus"
        return Corpus(self.tensor("tokens"), self.tensor("is_target"), self._vocabulary)


class Cache:
    """The files that were used last, in a folder that belongs to one worker."""

    def __init__(self, folder: Path | None = None) -> None:
        """With no folder, the files last as long as this object."""
        if folder is None:
            folder = Path(tempfile.mkdtemp(prefix="keepgate-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.folder = folder
        self._open: OrderedDict[tuple[str, int | None], DatasetFile] = OrderedDict()
        folder.mkdir(exist_ok=True)

    def file(self, digest: str, vocabulary: int | None, save: Save) -> DatasetFile:
        key, path = (digest, vocabulary), self.folder / digest
        known = self._open.pop(key, None)
        # A trainer runs as this user, and could have written to the file since it was checked.
        if not (known and path.exists() and path.stat().st_ctime_ns == known.changed_at):
            if not (path.exists() and digest_of(path) == digest):
                path.unlink(missing_ok=True)
                save(digest, path)
                path.chmod(0o400)
            known = DatasetFile(path, vocabulary)
        self._open[key] = known
        return known

    def trim(self, kept: int = FILES_KEPT) -> None:
        """Call this between claims, when no path that was handed out is in use.

        A folder that is named after a file, but for a suffix, stays and goes with it.
        """
        while len(self._open) > kept:
            self._open.popitem(last=False)
        wanted = {digest for digest, _ in self._open}
        for path in [path for path in self.folder.iterdir() if path.stem not in wanted]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


@dataclass
class Dataset:
    manifest: Manifest
    save: Save
    cache: Cache

    def file(self, digest: str) -> DatasetFile:
        """A file that labs may read. Its `path` lasts as long as the claim."""
        return self.cache.file(digest, self.manifest.vocabulary, self.save)

    def uncached(self, digest: str) -> DatasetFile:
        """A file that has no name on disk, so that no later trainer finds it: a sealed slice."""
        path = self.cache.folder / secrets.token_hex(8)
        try:
            self.save(digest, path)
            return DatasetFile(path, self.manifest.vocabulary)
        finally:
            path.unlink(missing_ok=True)

    def split(self, name: Literal["training", "panel"]) -> DatasetFile:
        return self.file(getattr(self.manifest, name).file)

    def tokenizer(self) -> bytes | None:
        return self.file(digest).content if (digest := self.manifest.tokenizer) else None
