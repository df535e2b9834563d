"""From users' text or token files to one pool of tokenized documents."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from keepgate.canonical import sha256_hex
from keepgate.progress import Progress

from .. import lanes
from ..arrays import Indices, first_seen
from ..content.chunks import LETTERS
from ..inputs import Input, Inputs
from ..recipe import DatasetError, Recipe
from ..source import Source
from . import bpe, own_tokenizer
from .documents import Texts
from .reading import read_documents
from .spelling import Spelling
from .token_files import TokenFile, marked_blocks, open_token_file, unmarked_blocks
from .tokens import IDS, START, Block, Tokens

REPORT_BYTES = 2**20
GPT2_SEPARATOR = 50256
TOO_FEW = (
    "a dataset needs two or more different documents with something to predict; add text, "
    "or choose smaller documents (--by line or --by paragraph)"
)


def from_text(inputs: Inputs, recipe: Recipe, scratch: Path, progress: Progress) -> Source:
    recipe.refuse(["separator"], "text")
    if not inputs.tokenizer and (recipe.vocabulary or bpe.BYTE_VOCABULARY) < bpe.BYTE_VOCABULARY:
        raise DatasetError(f"a vocabulary for text needs {bpe.BYTE_VOCABULARY} ids or more")
    tokenizer = own_tokenizer.load(inputs.tokenizer) if inputs.tokenizer else None
    texts, skipped = Texts(scratch / "texts"), Counter[str]()
    read = _reader(inputs, recipe, skipped, progress)
    counts = [texts.add(document for file in part for document in read(file)) for part in inputs.parts]
    kept = np.arange(sum(counts)) if inputs.splits else first_seen(texts.keys)
    keys, sizes = texts.keys[kept], texts.sizes[kept]
    if inputs.splits:
        plan = lanes.given(counts, inputs)
    else:
        plan = lanes.by_hash(np.arange(len(kept)), keys, sizes, TOO_FEW)
    done, total = 0, int(sizes.sum())

    def advance(size: int) -> None:
        nonlocal done
        progress("tokenizing", done := done + size, total)

    if tokenizer:
        size, is_moved = own_tokenizer.size_of(tokenizer), not own_tokenizer.has_markers(tokenizer)
        spelling = _spelling(size, tokenizer, is_moved)
        blocks = bpe.encode_with_own(tokenizer, texts.read(kept), advance)
    else:
        progress("learning the vocabulary", 0, 0)
        # How many candidates are needed depends on the tokenizer, so it learns from none of them.
        sure = np.delete(kept, np.concatenate(plan.candidates))
        tokenizer = bpe.train(texts, sure, recipe.vocabulary or bpe.DEFAULT_VOCABULARY)
        file = bpe.to_bytes(tokenizer)
        spelling = Spelling(tokenizer.get_vocab_size(), False, lambda: file)
        blocks = bpe.encode(tokenizer, texts.read(kept), advance)
    source = _source(Tokens.collect(blocks, scratch, spelling), keys, plan, scratch)
    return replace(source, own_view=LETTERS, duplicates=sum(counts) - len(kept), left_out=skipped)


def from_tokens(inputs: Inputs, recipe: Recipe, scratch: Path, progress: Progress) -> Source:
    """Several files are given splits, in order."""
    parts = inputs.splits or [[file] for file in inputs.files]
    if len(parts) > 1 + lanes.LANES:
        raise DatasetError(
            f"{len(parts)} token files are too many: they are training, the panel, the practice slice and up "
            "to three sealed slices, in that order; give the shards of one split with --training"
        )
    files = [open_token_file(file, mask) for file, mask in zip_longest(inputs.all, inputs.masks)]
    tokenizer = own_tokenizer.load(inputs.tokenizer) if inputs.tokenizer else None
    size, is_moved, separator = _layout(files, recipe, tokenizer)
    counts, done, total = [], 0, sum(file.ids.count for file in files)

    def blocks() -> Iterator[Block]:
        nonlocal done
        waiting = iter(files)
        for part in parts:
            counts.append(0)
            for _, file in zip(part, waiting, strict=False):
                has_targets = False
                for block in (
                    unmarked_blocks(file, size, separator) if is_moved else marked_blocks(file, size)
                ):
                    counts[-1] += int(np.count_nonzero(block[0] == START))
                    has_targets |= bool(block[1].any())
                    progress("reading", min(done := done + len(block[0]), total), total)
                    yield block
                if not has_targets:
                    raise DatasetError(f"{file.name} has no targets: every token is a start marker or masked")

    spelling = _spelling(size, tokenizer, is_moved)
    if is_moved or any(file.mask or file.ids.dtype != "<u2" for file in files):
        pool = Tokens.collect(blocks(), scratch, spelling)
    else:
        pool = Tokens.in_place(blocks(), [file.ids for file in files], spelling)
    progress("finding duplicates", 0, 0)
    keys = pool.keys()
    if len(parts) > 1:
        return _source(pool, keys, lanes.given(counts, inputs), scratch)
    documents = np.flatnonzero(pool.rows)
    kept = documents[first_seen(keys[documents])]
    plan = lanes.by_hash(kept, keys[kept], np.diff(pool.bounds)[kept], TOO_FEW)
    return replace(_source(pool, keys, plan, scratch), duplicates=len(documents) - len(kept))


def _source(pool: Tokens, keys: Indices, plan: lanes.Plan, scratch: Path) -> Source:
    spelling = pool.spelling
    source = Source(
        pool, keys, plan, {"vocabulary": spelling.vocabulary, "tokenizer": None}, "documents", IDS
    )
    if spelling.moved_ids:
        source.facts["moved_ids"] = True
    if spelling.tokenizer:
        source.facts["tokenizer"] = sha256_hex(spelling.tokenizer())
        source.files.append(scratch / "tokenizer")
        source.files[0].write_bytes(spelling.tokenizer())
    return source


def _spelling(size: int, tokenizer: Tokenizer | None, is_moved: bool) -> Spelling:
    if not tokenizer:
        return Spelling(size + 2 * is_moved, is_moved, None)
    file = own_tokenizer.moved_file(tokenizer, size) if is_moved else str(tokenizer.to_str()).encode()
    return Spelling(size + 2 * is_moved, is_moved, lambda: file)


def _reader(
    inputs: Inputs, recipe: Recipe, skipped: Counter[str], progress: Progress
) -> Callable[[Input], Iterator[bytes]]:
    total = sum(file.path.stat().st_size for file in inputs.all)
    done = reported = 0

    def read(file: Input) -> Iterator[bytes]:
        nonlocal done, reported
        for document in read_documents(file, recipe, skipped):
            done += len(document)
            if done - reported >= REPORT_BYTES:
                progress("reading", min(reported := done, total), total)
            yield document

    return read


def _layout(
    files: list[TokenFile], recipe: Recipe, tokenizer: Tokenizer | None
) -> tuple[int, bool, int | None]:
    """How many ids the files have, whether 0 and 1 are ordinary tokens, and the id between documents."""
    stated = {file.name: file.vocabulary for file in files if file.vocabulary}
    if len(set(stated.values())) > 1:
        each = ", ".join(f"{name} has {size}" for name, size in stated.items())
        raise DatasetError(f"the token files must share one vocabulary, but {each}")
    is_moved = recipe.separator is not None or not (
        stated
        or (tokenizer and own_tokenizer.has_markers(tokenizer))
        or all(file.ids.read(0, 1)[0] == START for file in files)
    )
    known = own_tokenizer.size_of(tokenizer) if tokenizer else 0
    size = next(iter(stated.values()), recipe.vocabulary or known)
    if size < known:
        raise DatasetError(f"the tokenizer has {known} ids, but the token files' vocabulary is {size}")
    size = size or max(1, *(int(ids.max()) for file in files for _, ids in file.blocks())) + 1
    own_tokenizer.require_room(size, files[0].name, is_moved=is_moved)
    if not is_moved:
        return size, False, None
    usual = own_tokenizer.separator_of(tokenizer) if tokenizer else GPT2_SEPARATOR
    separator = usual if recipe.separator is None else recipe.separator
    if separator is not None and any((ids == separator).any() for _, ids in files[0].blocks()):
        return size, True, separator
    if recipe.separator is not None:
        raise DatasetError(f"{files[0].name} does not hold the separator {separator}")
    return size, True, None
