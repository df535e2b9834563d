"""Users' files: which split each is for, and the forms that no kind of dataset reads as they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO

from keepgate.files import CHUNK_BYTES

from .recipe import DatasetError

COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
COMPRESSIONS |= {b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)}
MAX_UNPACKED_BYTES = 2**35
POINTERS = {b"version https://git-lfs": "a Git LFS pointer, not the data; fetch that with `git lfs pull`"}
ARCHIVES = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the sheet as CSV",
    b"\xfd7zXZ\x00": "compressed with xz; unpack it, or use gzip or zstd",
}


@dataclass(frozen=True)
class Input:
    path: Path
    name: str
    """As it was uploaded. A file of a folder has its path from that folder's own name on."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def folders(self) -> list[str]:
        return self.name.split("/")[:-1]

    @cached_property
    def size(self) -> int:
        return self.path.stat().st_size

    def head(self, size: int = 64) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    @property
    def is_parquet(self) -> bool:
        return self.suffix == ".parquet" or self.head().startswith(b"PAR1\x15")

    def refuse(self, forms: dict[bytes, str], head: bytes | None = None) -> None:
        """`head` is how the file begins, if that has been read already."""
        head = head or self.head()
        for magic, what in forms.items():
            if head.startswith(magic):
                raise DatasetError(f"{self.name} is {what}")

    @contextmanager
    def text(self, encoding: str | None, newline: str | None = None) -> Iterator[IO[str]]:
        try:
            with self.path.open(encoding=encoding or "utf-8-sig", newline=newline) as file:
                yield file
        except UnicodeError:
            raise self.undecodable(encoding) from None

    def undecodable(self, encoding: str | None) -> DatasetError:
        return DatasetError(
            f"{self.name} is not {encoding or 'UTF-8'} text; save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16"
        )


@dataclass(frozen=True)
class Inputs:
    files: list[Input] = field(default_factory=list)
    """To be split by us."""
    splits: list[list[Input]] = field(default_factory=list)
    """Or given: training, the panel, the practice slice (perhaps none) and each sealed slice."""
    masks: list[Input] = field(default_factory=list)
    tokenizer: Input | None = None

    @property
    def parts(self) -> list[list[Input]]:
        return self.splits or [self.files]

    @property
    def all(self) -> list[Input]:
        return [file for part in self.parts for file in part]

    @property
    def has_classes(self) -> bool:
        """Whether the files lie in two or more folders, as they would with one for each class."""
        folders = {tuple(file.folders[:2]) for file in self.parts[0] if file.folders}
        return len(folders) > 1

    def name_of(self, place: int) -> str:
        """What a message calls a given split."""
        part = self.splits[place] if self.splits else self.files[place : place + 1]
        return ", ".join(dict.fromkeys(file.name.partition("/")[0] for file in part))[:200]

    def unpacked(self) -> "Inputs":
        """With compressed files unpacked."""
        files, masks, *splits = (
            list(map(_unpacked, each)) for each in (self.files, self.masks, *self.splits)
        )
        return Inputs(files, splits, masks, self.tokenizer)


def _unpacked(file: Input) -> Input:
    head = file.head()
    if compression := next((name for magic, name in COMPRESSIONS.items() if head.startswith(magic)), None):
        import pyarrow as pa  # It takes as long to import as a small text takes to build.

        path = file.path.with_name(f"{file.path.name}.unpacked")
        try:
            with pa.input_stream(file.path, compression) as packed, path.open("wb") as target:
                while chunk := packed.read(CHUNK_BYTES):
                    if target.tell() + target.write(chunk) > MAX_UNPACKED_BYTES:
                        raise DatasetError(f"{file.name} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes")
        except OSError as error:
            if error.errno:
                raise
            raise DatasetError(f"{file.name} cannot be unpacked ({error}); copy it again") from None
        has_suffix = file.suffix in (".gz", ".gzip", ".zst", ".zstd", ".bz2")
        file = replace(file, path=path, name=file.name.rpartition(".")[0] if has_suffix else file.name)
    file.refuse(POINTERS | ARCHIVES)
    return file
