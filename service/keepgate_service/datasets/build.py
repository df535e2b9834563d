"""Turns users' files into a dataset: a manifest, and the files that it names by digest."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.files import digest_of
from keepgate.manifest import ROLES, Manifest
from keepgate.progress import Progress, unwatched
from keepgate.rows.columns import pack
from keepgate.rows.forms import Form
from keepgate.rules.results import metric_value
from keepgate.sheet.reads import ROWS

from . import overlaps
from .arrays import Array, Flags, Indices, count_distinct, joined
from .choosing import Choice, choose, head
from .inputs import Inputs
from .job import INDEXES, Built
from .kinds import KINDS, kind_named
from .lanes import UNSEALED
from .overlaps import Stored
from .recipe import DEFAULT_ROWS, MAX_ROWS, DatasetError, Recipe
from .screening import Screen
from .source import Scores, Source, Written

FORMAT = 2
SCRATCH = "scratch"
# Leaving items out moves the others, which can bring a few more into view.
MOST_ROUNDS = 4
# A slice keeps this many rows of its first document, if it has them: a shorter copy would not be recognised.
FEWEST_KNOWN = 128

Entry = dict[str, Any]
"""What the manifest says of a split. It is empty for a practice slice that there is not."""


def build_dataset(
    inputs: Inputs,
    folder: Path,
    recipe: Recipe,
    others: Sequence[Stored] = (),
    progress: Progress = unwatched,
) -> Built:
    """Write the dataset's files into `folder`, each named by its SHA-256. `others` are the lab's datasets."""
    name = next(name for name, takes in KINDS.items() if takes(inputs, recipe))
    kind, scratch = kind_named(name), folder / SCRATCH
    scratch.mkdir(parents=True)
    source = kind.read(inputs, recipe, scratch, progress)
    source.facts |= {"format": FORMAT, "kind": name, "subsets": recipe.subsets}
    for path in source.files:
        _store(path, folder)

    progress("choosing the splits", 0, 0)
    rows = _rows_wanted(source, inputs, recipe)
    names = [inputs.name_of(place + 1) for place in range(len(rows))] if source.plan.is_given else ROLES
    outline = _manifest(source, [{"file": "", "rows": int(source.pool.rows.sum())}] * 2)
    screen = Screen(source, outline, others)
    choice = choose(source, rows, names, None)
    sealed = _sealed(source, choice, rows, folder)
    # The same data gives the same dataset again, whatever has become of its slices.
    is_new = bool(others) and not (sealed and screen.has_slices([entry["file"] for entry in sealed]))
    is_barred = np.zeros(len(source.keys), bool)
    if is_new:
        progress("comparing with the other datasets", 0, 0)
        if any(screen.is_shown(items).any() for items in choice.sealed):
            choice = choose(source, rows, names, screen.is_shown)
            sealed = _sealed(source, choice, rows, folder)
        is_barred[screen.exposing_in_pieces()] = True

    progress("writing the splits", 0, 0)
    splits, entries, new = _write(screen, choice, rows, sealed, is_barred, folder)
    found = overlaps.measure(new, others)
    found += [overlaps.spent_at_once(new.manifest.sealed[place]) for place in choice.stale]
    for path in scratch.iterdir():
        path.unlink()

    written = Written(new.manifest, new.fetch, scratch)
    held = [(items, entry) for items, entry in zip(splits[1:], entries[1:], strict=True) if entry]
    for (items, entry), scores in zip(held, kind.score(written, progress), strict=True):
        if entry is entries[1]:
            _require_rows_in_subsets(recipe, scores)
        entry["baselines"] = _put(_baselines_file(scores, new.manifest.terms.subsets or ()), folder)
        entry["by_row"] = _put(pack(scores.by_row | _units(source, items, entry["rows"])), folder)
    source.facts["warnings"] = [*source.facts.get("warnings", ()), *kind.warnings(written)]
    shutil.rmtree(scratch)
    return Built(
        manifest=_manifest(source, entries).to_text(),
        duplicates=source.duplicates,
        left_out=source.left_out + choice.left_out,
        overlaps=found,
    )


def _rows_wanted(source: Source, inputs: Inputs, recipe: Recipe) -> list[int | None]:
    """For each held-out split. One that was given under its own name is whole unless rows were chosen."""
    panel = recipe.rows or (None if inputs.splits else DEFAULT_ROWS)
    rows = [panel, *[recipe.slice_rows or panel] * (len(source.plan.candidates) - 1)]
    for place, (items, wanted) in enumerate(zip(source.plan.candidates, rows, strict=True)):
        if wanted is None and (has := int(source.pool.rows[items].sum())) > MAX_ROWS:
            raise DatasetError(
                f"{inputs.name_of(place + 1)} has {has:,} rows, and a held-out split takes at most "
                f"{MAX_ROWS:,}; cut it with --rows"
            )
    return rows


def _sealed(source: Source, choice: Choice, rows: Sequence[int | None], folder: Path) -> list[Entry]:
    return [
        _entry(source, items, most and max(most, min(int(source.pool.rows[items[0]]), FEWEST_KNOWN)), folder)
        for items, most in zip(choice.sealed, rows[UNSEALED:], strict=True)
    ]


def _write(
    screen: Screen,
    choice: Choice,
    rows: Sequence[int | None],
    sealed: list[Entry],
    is_barred: Flags,
    folder: Path,
) -> tuple[list[Indices], list[Entry], Stored]:
    """Each split's items and entry, without whatever would show a fresh slice of another dataset."""
    source = screen.source
    for rounds_left in reversed(range(MOST_ROUNDS)):
        splits = _readable(source, choice, rows, is_barred)
        entries = [_entry(source, *each, folder) for each in zip(splits, [None, *rows], strict=False)]
        new = Stored(_manifest(source, entries + sealed), folder.joinpath, folder / INDEXES)
        readable = zip(splits, new.manifest.readable, strict=False)
        exposing = joined(items[screen.exposing(new, split)] for items, split in readable)
        if not (len(exposing) and rounds_left):
            break
        is_barred[exposing] = True
    is_barred[joined(choice.sealed)] = False
    choice.left_out[f"{source.noun} that are in another dataset's sealed slice"] += int(is_barred.sum())
    return splits + choice.sealed, entries + sealed, new


def _readable(source: Source, choice: Choice, rows: Sequence[int | None], is_barred: Flags) -> list[Indices]:
    """The items of training, the panel and the practice slice."""
    allowed = (items[~is_barred[items]] for items in choice.unsealed)
    unsealed = [head(source, items, most) for items, most in zip(allowed, rows, strict=False)]
    is_taken = is_barred.copy()
    is_taken[joined([*unsealed, *choice.sealed])] = True
    training = source.plan.training[~is_taken[source.plan.training]]
    for role, items in ("training", training), ("the panel", unsealed[0]):
        if not len(items):
            raise DatasetError(
                f"nothing is left for {role}: its {source.noun} hold a sealed slice of another dataset, "
                "which labs must not read; add this one once that slice is spent, or use other data"
            )
    return [training, *unsealed]


def _entry(source: Source, items: Indices, most_rows: int | None, folder: Path) -> Entry:
    """Write a split, if it has any items."""
    if not len(items):
        return {}
    path, unit = folder / SCRATCH / "split", source.facts["unit"]
    rows = source.pool.write(items, most_rows, path)
    units = len(items) if unit == "document" else count_distinct(source.keys[items])
    return {"file": _store(path, folder), "rows": rows, f"{unit}s": units}


def _manifest(source: Source, entries: Sequence[Entry]) -> Manifest:
    """Until the splits are scored, it names no baselines."""
    panel, *slices = [{"baselines": ""} | entry if entry else None for entry in entries[1:]]
    splits = {"panel": panel, "practice": slices[0] if slices else None, "sealed": slices[1:]}
    return Manifest.model_validate(source.facts | splits | {"training": entries[0]})


def _units(source: Source, items: Indices, rows: int) -> dict[str, Array]:
    """Each row's unit, unless each row is its own."""
    _, units = np.unique(source.keys[items], return_inverse=True)
    if units.max() + 1 == rows:
        return {}
    return {"unit": np.repeat(units.astype(np.uint32), np.minimum(source.pool.rows[items], rows))[:rows]}


def _baselines_file(scores: Scores, subsets: Sequence[str]) -> bytes:
    """Each baseline's metrics, and those on each subset under names such as `top1[novel]`."""
    baselines = {name: dict(metrics) for name, metrics in scores.baselines.items()}
    for subset in subsets:
        is_chosen = scores.by_row[f"subset/{subset}"]
        rows = int(np.count_nonzero(is_chosen))
        for name, metrics in baselines.items():
            metrics[f"{ROWS}[{subset}]"] = rows
            for metric, form in scores.forms.items():
                column = scores.by_row[f"{name}/{metric}"]
                is_hits = column.dtype == bool
                total = int(np.count_nonzero(column & is_chosen)) if is_hits else math.fsum(column[is_chosen])
                if rows or form is Form.SUM:
                    metrics[f"{metric}[{subset}]"] = form.of(total, rows)
    stored = {name: {key: metric_value(each[key]) for key in each} for name, each in baselines.items()}
    return canonical_json({"format": FORMAT} | stored)


def _require_rows_in_subsets(recipe: Recipe, panel: Scores) -> None:
    for name, selection in recipe.subsets.items():
        if not panel.by_row[f"subset/{name}"].any():
            raise DatasetError(
                f"the subset {name} ({selection}) has no rows in the panel; check its spelling"
            )


def _store(path: Path, folder: Path) -> str:
    digest = digest_of(path)
    path.replace(folder / digest)
    return digest


def _put(content: bytes, folder: Path) -> str:
    digest = sha256_hex(content)
    (folder / digest).write_bytes(content)
    return digest
