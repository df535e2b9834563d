"""Text: documents of tokens, in which each target token is a row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from keepgate.manifest import Manifest
from keepgate.progress import Progress
from keepgate.rows.forms import Form
from keepgate.sheet.datasets import TEXT

from ..content.chunks import LETTERS, View
from ..content.index import HUGE_ROWS
from ..inputs import Inputs
from ..recipe import DatasetError, Recipe
from ..source import Fetch, Scores, Source, Written, with_subsets
from . import subsets
from .baselines import BASELINES, score_baselines
from .sources import from_text, from_tokens
from .spelling import Spelling
from .token_files import is_token_file
from .tokens import IDS, Tokens, regions_of


def read(inputs: Inputs, recipe: Recipe, scratch: Path, progress: Progress) -> Source:
    recipe.refuse(["group", "task", "decimal"], "text (for a table, name what to predict with --label)")
    inputs = _with_tokenizer_apart(inputs).unpacked()
    token_files = [file for file in inputs.all if is_token_file(file)]
    if token_files and len(token_files) < len(inputs.all):
        raise DatasetError(f"{token_files[0].name} holds tokens, so it cannot share a dataset with text")
    if inputs.masks and len(inputs.masks) != len(token_files):
        raise DatasetError(
            f"{len(inputs.masks)} masks came with {len(token_files)} token files; give one for each, or none"
        )
    terms = with_subsets(TEXT, recipe)
    for name, selection in recipe.subsets.items():
        subsets.check(name, selection, has_text=bool(inputs.tokenizer or not token_files))
    source = (from_tokens if token_files else from_text)(inputs, recipe, scratch, progress)
    source.facts |= {"unit": "document", "suffix": ".safetensors", "terms": terms}
    return source


def _with_tokenizer_apart(inputs: Inputs) -> Inputs:
    """A file with the usual name needs no option."""
    for file in inputs.files:
        if file.name.endswith("tokenizer.json") and not inputs.tokenizer:
            inputs = replace(inputs, files=[each for each in inputs.files if each != file], tokenizer=file)
    if not inputs.all:
        raise DatasetError("a tokenizer is no dataset; give it together with the text or the token files")
    return inputs


def score(dataset: Written, progress: Progress) -> Iterator[Scores]:
    manifest = dataset.manifest
    training, *splits = (
        open_split(manifest, split.file, dataset.fetch) for split in (manifest.training, *manifest.held_out)
    )
    for split, by_row in zip(
        splits, score_baselines(training, splits, dataset.scratch, progress), strict=True
    ):
        metrics = {
            name: {
                metric: int(np.count_nonzero(by_row[f"{name}/{metric}"])) for metric in TEXT.baselines[name]
            }
            for name in BASELINES
        }
        chosen = {name: subsets.select(split, selection) for name, selection in manifest.subsets.items()}
        hits = by_row["successor/top1"]
        chosen |= {"successor_hit": hits, "successor_miss": ~hits, "novel": by_row.pop("novel")}
        by_row |= {f"subset/{name}": flags for name, flags in chosen.items()}
        yield Scores(metrics, by_row, dict.fromkeys(TEXT.baselines[BASELINES[0]], Form.SUM))


def warnings(dataset: Written) -> Iterator[str]:
    yield from ()


def open_split(manifest: Manifest, file: str, fetch: Fetch) -> Tokens:
    spelling = _spelling(manifest.vocabulary or 0, manifest.moved_ids, manifest.tokenizer, fetch)
    return Tokens(*regions_of(fetch(file)), spelling)


@lru_cache(maxsize=8)
def _spelling(vocabulary: int, moved_ids: bool, tokenizer: str | None, fetch: Fetch) -> Spelling:
    """A dataset's splits share one, since its table takes longer to make than a small split to read."""
    return Spelling(vocabulary, moved_ids, (lambda: fetch(tokenizer).read_bytes()) if tokenizer else None)


def views(ours: Manifest, theirs: Manifest) -> Sequence[tuple[View, View]]:
    """Ids mean the same only under one tokenizer, but are all there is to go by if either has none."""
    is_huge = max(ours.training.rows, theirs.training.rows) > HUGE_ROWS
    if has_letters(ours) and has_letters(theirs) and not (is_huge and ours.tokenizer == theirs.tokenizer):
        return [(LETTERS, LETTERS)]
    return [(IDS, IDS)]


def has_letters(manifest: Manifest) -> bool:
    return manifest.tokenizer is not None
