"""Tables: rows of inputs, each with a label that is a class or a number."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keepgate.manifest import Manifest
from keepgate.progress import Progress
from keepgate.rows.forms import declared_form
from keepgate.tables import Scored, class_numbers, read_split, score_classes, score_numbers

from ..content.chunks import View
from ..inputs import Inputs
from ..recipe import DatasetError, Recipe
from ..source import Fetch, Scores, Source, Written
from . import findings, subsets
from .columns import partition_of
from .formats import Batch, batches
from .gathering import gather
from .rows import COLUMNS, VALUES, Rows
from .sources import source_of

TEXT_OPTIONS = ["by", "field", "role", "vocabulary", "separator"]


def read(inputs: Inputs, recipe: Recipe, scratch: Path, progress: Progress) -> Source:
    recipe.refuse(TEXT_OPTIONS, "a table")
    if inputs.masks or inputs.tokenizer:
        raise DatasetError("a table takes no mask and no tokenizer; leave that out")
    unpacked, label = inputs.unpacked(), str(recipe.label)

    def parts() -> Iterator[tuple[int, Batch]]:
        rows = 0
        for part, files in enumerate(unpacked.parts):
            for file in files:
                # The folder of a given split, such as split=test, would tell copies of a row apart.
                partition = partition_of(file.folders[bool(inputs.splits) :])
                for batch in batches(file, recipe, label, partition):
                    progress("reading rows", rows := rows + batch.table.num_rows, 0)
                    yield part, batch

    gathered = gather(parts, label, recipe.group, scratch, has_classes=recipe.task == "classify")
    return source_of(gathered, inputs, recipe)


def score(dataset: Written, progress: Progress) -> Iterator[Scores]:
    manifest = dataset.manifest
    progress("scoring baselines", 0, 0)
    labels = read_split(dataset.fetch(manifest.training.file), [manifest.label])[0]
    if manifest.task == "classify":
        counts = np.bincount(class_numbers(manifest.classes, labels), minlength=len(manifest.classes))
        # One more of each class, so that one which training lacks is not impossible.
        shares = (counts + 1) / (counts + 1).sum()
    else:
        mean = math.fsum(labels.to_numpy().astype(np.float64)) / len(labels)
    (baseline,) = manifest.terms.baselines
    for split in manifest.held_out:
        table = read_split(dataset.fetch(split.file), _columns_to_score(manifest))
        scored: Scored
        if manifest.task == "classify":
            truth = class_numbers(manifest.classes, table[manifest.label])
            scored = score_classes(truth, np.full(len(truth), counts.argmax()), shares[truth])
        else:
            scored = score_numbers(table[manifest.label].to_numpy(), np.full(table.num_rows, mean))
        by_row = {f"{baseline}/{metric}": values for metric, values in scored.by_row.items()}
        for name, selection in manifest.subsets.items():
            by_row[f"subset/{name}"] = subsets.select(table, name, selection)
        metrics = {metric: scored.metrics[metric] for metric in manifest.terms.baselines[baseline]}
        forms = {metric: declared_form(manifest.terms.metrics[metric]) for metric in scored.by_row}
        yield Scores({baseline: metrics}, by_row, forms)


def _columns_to_score(manifest: Manifest) -> list[str | None]:
    selections = manifest.subsets.values()
    return [manifest.label, *(name for name, _ in manifest.columns if any(name in one for one in selections))]


def warnings(dataset: Written) -> Iterator[str]:
    yield from findings.missing_classes(dataset)
    yield from findings.similar_classes(dataset.manifest)
    yield from findings.suspect_columns(dataset)
    yield from findings.telling_identifiers(dataset)


def open_split(manifest: Manifest, file: str, fetch: Fetch) -> Rows:
    return Rows.of_split(fetch(file), str(manifest.label))


def views(ours: Manifest, theirs: Manifest) -> Sequence[tuple[View, View]]:
    """By the columns that share a name; or, if they were renamed, by their places and by their values."""
    first, second = (
        {name.casefold(): name for name, _ in manifest.columns if name not in manifest.identifiers}
        for manifest in (ours, theirs)
    )
    shared = sorted(first.keys() & second.keys())
    is_partial = len(shared) < max(len(first), len(second))

    def pair(name: str, left: Sequence[str], right: Sequence[str]) -> tuple[View, View]:
        return View(name, tuple(left), is_partial), View(name, tuple(right), is_partial)

    found = []
    if 2 * len(shared) > min(len(first), len(second)):
        found.append(pair(COLUMNS, [first[key] for key in shared], [second[key] for key in shared]))
    if is_partial and len(first) == len(second):
        found += [pair(name, list(first.values()), list(second.values())) for name in (COLUMNS, VALUES)]
    return found


def has_letters(manifest: Manifest) -> bool:
    return any(kind in ("text", "bytes") for _, kind in manifest.columns)
