"""Reads files of token ids: the UOR-R4 project's, llm.c's, nanoGPT's, NumPy's and Keepgate's own splits."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from keepgate_service.threads import in_threads

from ..arrays import Array, Flags
from ..inputs import Input
from ..recipe import MAX_VOCABULARY, DatasetError
from .own_tokenizer import moved
from .tokens import END, START, Block, Region, regions_of

UORT, UORT_HEADER = b"UORT", struct.Struct("<4sIQI44s")
NUMPY = b"\x93NUMPY"
LLM_C = {struct.pack("<I", 20240520): "<u2", struct.pack("<I", 20240801): "<u4"}
LLM_C_HEADER_BYTES = 1024
BARE_SUFFIXES = (".bin", ".u16")
BLOCK_TOKENS = 2**19
# Ids with nothing between their documents are cut into documents of this many.
DOCUMENT_TOKENS = 1024


@dataclass(frozen=True)
class TokenFile:
    name: str
    ids: Region
    vocabulary: int | None = None
    """If its header states one. Id 0 then starts a document."""
    mask: Region | None = None
    mask_name: str = ""
    document_tokens: int = DOCUMENT_TOKENS

    def blocks(self) -> Iterator[tuple[int, Array]]:
        """Each with its start. The next are read while one is in use."""
        starts = range(0, self.ids.count, BLOCK_TOKENS)
        return in_threads(lambda start: (start, self.ids.read(start, start + BLOCK_TOKENS)), starts)


def is_token_file(file: Input) -> bool:
    head = file.head()
    # Text may begin with the same four letters, but holds no NUL.
    if head.startswith(UORT):
        return b"\0" in head
    return head.startswith((NUMPY, *LLM_C)) or file.suffix in (*BARE_SUFFIXES, ".safetensors")


def open_token_file(file: Input, mask: Input | None) -> TokenFile:
    head, size = file.head(), file.path.stat().st_size
    if head.startswith(UORT):
        opened = _uort(file, head)
    elif head.startswith(NUMPY):
        opened = _numpy(file)
    elif dtype := LLM_C.get(head[:4]):
        count = int.from_bytes(head[8:12], "little")
        opened = TokenFile(file.name, Region(file.path, LLM_C_HEADER_BYTES, dtype, count))
    elif file.suffix == ".safetensors":
        if mask:
            raise DatasetError(f"{file.name} says itself which tokens are targets; leave {mask.name} out")
        return _split(file)
    else:
        opened = TokenFile(file.name, Region(file.path, 0, "<u2", -(-size // 2)))
    ids = opened.ids
    if (held := size - ids.offset) != (promised := ids.count * np.dtype(ids.dtype).itemsize):
        said = "the header promises" if ids.offset else "as 16-bit ids it would hold"
        raise DatasetError(
            f"{file.name}: {said} {ids.count} tokens ({promised} bytes), but {max(held, 0)} bytes follow; "
            "copy it again"
        )
    if not ids.count:
        raise DatasetError(f"{file.name} holds no tokens")
    if not mask:
        return opened
    if (flags := mask.path.stat().st_size) != ids.count:
        raise DatasetError(
            f"{mask.name} has {flags} bytes for the {ids.count} tokens of {file.name}; "
            "give each file's mask, in the order of the files"
        )
    return replace(opened, mask=Region(mask.path, 0, "u1", flags), mask_name=mask.name)


def marked_blocks(file: TokenFile, vocabulary: int) -> Iterator[Block]:
    """Of a file in which id 0 starts each document."""
    for start, ids, is_target in _checked(file, vocabulary):
        if not start and ids[0] != START:
            raise DatasetError(f"{file.name} begins with id {ids[0]}; a document must start with id 0")
        yield ids.astype(np.uint16, copy=False), is_target & (ids != START)


def unmarked_blocks(file: TokenFile, vocabulary: int, separator: int | None) -> Iterator[Block]:
    """Of a file with ids of its own. A separator becomes an end marker, and a start marker follows it."""
    for start, given, is_target in _checked(file, vocabulary):
        ids = moved(given, vocabulary)
        if separator is None:
            firsts = np.arange(-start % file.document_tokens, len(ids), file.document_tokens)
        else:
            if not start and given[0] == separator:
                start, given, ids, is_target = 1, given[1:], ids[1:], is_target[1:]
            ends = np.flatnonzero(given == separator)
            ids[ends] = END
            firsts = (ends + 1)[start + ends + 1 < file.ids.count]
            firsts = np.append(0, firsts) if start <= 1 else firsts
        yield np.insert(ids, firsts, START), np.insert(is_target, firsts, False)


def _checked(file: TokenFile, vocabulary: int) -> Iterator[tuple[int, Array, Flags]]:
    for start, ids in file.blocks():
        if ids.max() >= vocabulary or ids.min() < 0:
            place = int(np.argmax((ids >= vocabulary) | (ids < 0)))
            raise DatasetError(
                f"{file.name}: token {start + place} has id {ids[place]}, but the vocabulary is {vocabulary}"
            )
        flags = (
            file.mask.read(start, start + len(ids)).view(np.uint8) if file.mask else np.ones(len(ids), "u1")
        )
        if flags.max() > 1:
            place = int(np.argmax(flags > 1))
            raise DatasetError(
                f"{file.mask_name}: byte {start + place} is {flags[place]}; a mask holds only 0 and 1"
            )
        yield start, ids, flags.view(bool)


def _uort(file: Input, head: bytes) -> TokenFile:
    if len(head) < UORT_HEADER.size:
        raise DatasetError(f"{file.name} ends inside its {UORT_HEADER.size}-byte header; copy it again")
    _, version, count, vocabulary, padding = UORT_HEADER.unpack(head)
    if version != 1:
        raise DatasetError(f"{file.name} is not a little-endian UORT file of version 1 (it says {version})")
    if any(padding):
        raise DatasetError(f"{file.name}: the header's last {len(padding)} bytes must be zeros")
    if not 2 <= vocabulary <= MAX_VOCABULARY:
        raise DatasetError(f"{file.name}: a vocabulary of {vocabulary} is outside 2 to {MAX_VOCABULARY}")
    return TokenFile(file.name, Region(file.path, UORT_HEADER.size, "<u2", count), vocabulary)


def _numpy(file: Input) -> TokenFile:
    try:
        array = np.load(file.path, mmap_mode="r")
    except (ValueError, EOFError, SyntaxError) as error:
        raise DatasetError(f"{file.name} is not a whole NumPy array of numbers ({error})") from None
    if array.dtype.kind not in "iu" or array.ndim not in (1, 2) or not array.flags.c_contiguous:
        raise DatasetError(
            f"{file.name} holds {array.dtype} in the shape {array.shape}; token ids are whole numbers, "
            "in one row or in a row for each document (C order)"
        )
    ids = Region(file.path, array.offset, array.dtype.str, math.prod(array.shape))
    return TokenFile(file.name, ids, document_tokens=array.shape[1] if array.ndim == 2 else DOCUMENT_TOKENS)


def _split(file: Input) -> TokenFile:
    try:
        ids, targets = regions_of(file.path)
        is_whole = 0 < ids.count == targets.count and ids.offset + 3 * ids.count == file.path.stat().st_size
    except (struct.error, ValueError, LookupError, TypeError, MemoryError, OverflowError, RecursionError):
        is_whole = False
    if not is_whole or targets.offset != ids.offset + 2 * ids.count:
        raise DatasetError(f"{file.name} does not hold just `tokens` (uint16) and `is_target` (uint8)")
    return TokenFile(file.name, ids, mask=targets, mask_name=file.name)
