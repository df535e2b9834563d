"""Turns users' files into a dataset: a manifest, and the files that it names by digest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.progress import Progress, unwatched

from . import bpe
from .baselines import score_baselines
from .documents import Split, Texts, first_seen
from .lanes import LANES, HeldOut, candidates, hold_out
from .recipe import FORMAT, DatasetError, Recipe
from .text import read_documents
from .token_files import is_token_file, read_token_file

REPORT_BYTES = 2**20


@dataclass(frozen=True)
class Built:
    manifest: dict[str, Any]
    duplicates: int
    held_out: list[list[int]]
    """The fingerprints of the documents of the panel, the practice slice and each sealed slice."""


@dataclass(frozen=True)
class Splits:
    vocabulary: int
    tokenizer: bytes | None
    duplicates: int
    training: Split
    held: list[HeldOut]
    """The panel, then the practice slice and the sealed slices as far as there are any."""


def build_dataset(
    files: Sequence[Path],
    folder: Path,
    recipe: Recipe,
    masks: Sequence[Path] = (),
    progress: Progress = unwatched,
) -> Built:
    """Write the dataset's files into `folder`, each named by its SHA-256."""
    token_files = [path for path in files if is_token_file(path)]
    if token_files and len(token_files) < len(files):
        raise DatasetError(f"{token_files[0].name} holds tokens, so it cannot share a dataset with text")
    if masks and len(masks) != len(token_files):
        raise DatasetError(
            f"{len(masks)} masks came with {len(token_files)} token files; give one for each, or none"
        )
    splits = _from_tokens(files, masks, recipe.rows) if token_files else _from_text(files, recipe, progress)
    progress("counting baselines", 0, 0)
    scores = score_baselines(splits.training, [held.split for held in splits.held])
    folder.mkdir(parents=True, exist_ok=True)

    def store(content: bytes) -> str:
        digest = sha256_hex(content)
        (folder / digest).write_bytes(content)
        return digest

    def entry(split: Split) -> dict[str, Any]:
        return {"file": store(split.to_bytes()), "rows": split.rows, "documents": split.documents}

    panel, *slices = (
        entry(held.split) | {"baselines": store(canonical_json(score))}
        for held, score in zip(splits.held, scores, strict=True)
    )
    manifest = {
        "format": FORMAT,
        "vocabulary": splits.vocabulary,
        "tokenizer": store(splits.tokenizer) if splits.tokenizer else None,
        "training": entry(splits.training),
        "panel": panel,
        "practice": slices[0] if slices else None,
        "sealed": slices[1:],
    }
    return Built(manifest, splits.duplicates, [held.fingerprints.tolist() for held in splits.held])


def _from_text(files: Sequence[Path], recipe: Recipe, progress: Progress) -> Splits:
    texts = Texts(_read(files, recipe.by, progress))
    distinct = first_seen(texts.fingerprints)
    fingerprints, sizes = texts.fingerprints[distinct], texts.sizes[distinct]
    heads = candidates(fingerprints, sizes)
    progress("learning the vocabulary", 0, 0)
    # How many candidates are needed depends on the tokenizer, so it learns from none of them.
    tokenizer = bpe.train(texts, np.delete(distinct, np.concatenate(heads)), recipe.vocabulary)
    done, total = 0, int(sizes.sum())

    def advance(size: int) -> None:
        nonlocal done
        done += size
        progress("tokenizing", done, total)

    corpus = bpe.encode(tokenizer, texts.read(distinct), advance)
    duplicates = len(texts.fingerprints) - len(distinct)
    # Holding out copies the tokens, which is when memory peaks.
    del texts, distinct, sizes
    return Splits(
        tokenizer.get_vocab_size(),
        bpe.to_bytes(tokenizer),
        duplicates,
        *hold_out(corpus, fingerprints, heads, recipe.rows),
    )


def _read(files: Sequence[Path], by: str, progress: Progress) -> Iterator[bytes]:
    total = sum(path.stat().st_size for path in files)
    done = reported = 0
    for path in files:
        for document in read_documents(path, by):
            done += len(document)
            if done - reported >= REPORT_BYTES:
                progress("reading", reported := done, total)
            yield document


def _from_tokens(files: Sequence[Path], masks: Sequence[Path], rows: int) -> Splits:
    if len(files) > 1 + LANES:
        raise DatasetError(
            f"{len(files)} token files are too many: they are training, the panel, the practice slice "
            "and up to three sealed slices, in that order"
        )
    given, sizes = zip(*starmap(read_token_file, zip_longest(files, masks)), strict=True)
    if len(set(sizes)) > 1:
        each = ", ".join(f"{path.name} has {size}" for path, size in zip(files, sizes, strict=True))
        raise DatasetError(f"the token files must share one vocabulary, but {each}")
    if len(files) == 1:
        return _split_by_hash(given[0], sizes[0], rows)
    seen, held, duplicates = given[0].fingerprints(), [], 0
    for place, (path, split) in enumerate(zip(files[1:], given[1:], strict=True)):
        fingerprints = split.fingerprints()
        documents = np.arange(split.documents)
        # The panel and practice slice stay as published, but a sealed slice is fresh only in what is new.
        if place >= 2:
            documents = np.flatnonzero(~np.isin(fingerprints, seen))
            duplicates += split.documents - len(documents)
        elif place == 0 and np.isin(fingerprints, seen).all():
            raise DatasetError(
                f"{path.name} cannot be the panel: it only repeats documents of the training file"
            )
        cut = split.gather(documents, rows)
        if not cut.rows:
            raise DatasetError(
                f"{path.name} cannot be sealed: it only repeats documents of the earlier files"
            )
        held.append(HeldOut(cut, fingerprints[documents[: cut.documents]]))
        seen = np.append(seen, fingerprints)
    return Splits(sizes[0], None, duplicates, given[0], held)


def _split_by_hash(whole: Split, vocabulary: int, rows: int) -> Splits:
    whole = whole.only(np.logical_or.reduceat(whole.is_target, whole.bounds[:-1]))
    fingerprints = whole.fingerprints()
    wanted = np.zeros(whole.documents, bool)
    wanted[first_seen(fingerprints)] = True
    corpus, fingerprints = whole.only(wanted), fingerprints[wanted]
    heads = candidates(fingerprints, np.diff(corpus.bounds))
    duplicates = whole.documents - corpus.documents
    return Splits(vocabulary, None, duplicates, *hold_out(corpus, fingerprints, heads, rows))
