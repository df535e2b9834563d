"""What a sheet on this table should be warned of: a class that a split lacks, and suspect columns."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keepgate.manifest import Manifest
from keepgate.tables import class_numbers, read_split
from keepgate.wording import brief, listed

from ..arrays import Array, is_first
from ..source import Written
from . import cells
from .decimals import DECIMAL, first_cell
from .rows import Rows

SAMPLE_CELLS, SAMPLE_ROWS, FEWEST_ROWS = 2**22, 50_000, 20
MOST_WARNINGS, MOST_CLASSES_NAMED = 10, 5
# A column gives the label away if it leaves this share of the doubt that a useless one would.
DOUBT_LEFT = 0.01
DATE_LIKE = r"^(\d\d?[-/. ](\d\d?|[A-Za-z]{3,})[-/. ]\d{4}|\d{4}[/.]\d\d?[/.]\d\d?)\b"


def missing_classes(dataset: Written) -> Iterator[str]:
    manifest = dataset.manifest
    for role, split in {"the training split": manifest.training, **manifest.by_role}.items():
        labels = read_split(dataset.fetch(split.file), [manifest.label])[0]
        present = set(pc.unique(labels).cast(pa.string()).to_pylist())
        if lacking := [name for name in manifest.classes if name not in present]:
            what = "class" if len(lacking) == 1 else "classes"
            yield f"{role} has no row of the {what} {listed(lacking, MOST_CLASSES_NAMED)}"


def similar_classes(manifest: Manifest) -> list[str]:
    """Classes that differ only as typing makes them differ."""
    spellings = defaultdict(list)
    for name in manifest.classes:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().removesuffix(".").split())
        spellings[re.sub(r"^(\d+[.,]\d*?)0+$", r"\1", plain).rstrip(".,")].append(name)
    alike = (names for names in spellings.values() if len(names) > 1)
    return [f"the classes {listed(names, MOST_CLASSES_NAMED)} may be one" for names in alike][:MOST_WARNINGS]


def suspect_columns(dataset: Written) -> list[str]:
    """From a sample of the training split, in an order that says nothing."""
    manifest = dataset.manifest
    rows = Rows.of_split(dataset.fetch(manifest.training.file), str(manifest.label))
    names = [field.name for field in rows.schema if field.type in cells.NAMES and field.type != cells.BYTES]
    size = min(len(rows.rows), SAMPLE_ROWS, max(SAMPLE_CELLS // len(names), 1000))
    chance = np.random.RandomState(0)  # Unlike the newer generators, it gives the same in every release.
    items = np.linspace(0, len(rows.rows) - 1, size).astype(np.int64)
    sample = pa.concat_tables(rows.gathered(items, names, lambda _, table: _shortened(table)))
    mixed, found = chance.permutation(size), []
    gives_away = _judge_of(_truth(sample, manifest)[mixed], manifest)
    for name, column in zip(names, sample.columns, strict=True):
        if name == manifest.label:
            continue
        if size >= FEWEST_ROWS and gives_away(_sortable(column)[mixed]):
            found.append(f"the column {brief(name)} gives the label away: it alone predicts nearly every row")
        if column.type == cells.TEXT and (doubt := _misread(column.take(mixed).drop_null())):
            found.append(f"the column {brief(name)} is read as text, {doubt}")
    return found[:MOST_WARNINGS]


def telling_identifiers(dataset: Written) -> Iterator[str]:
    """Rows that were numbered while sorted by label show that order, however they are shuffled."""
    manifest = dataset.manifest
    for name in (name for name in manifest.identifiers if name != manifest.group):
        for role, split in manifest.by_role.items():
            table = read_split(dataset.fetch(split.file), [name, manifest.label])[:SAMPLE_ROWS]
            if split.rows >= FEWEST_ROWS and _judge_of(_truth(table, manifest), manifest)(
                _ranks(table[name])
            ):
                yield f"the column {brief(name)} numbers the rows of {role} in the order of their labels"
                break


def _truth(table: pa.Table, manifest: Manifest) -> Array:
    labels = table[manifest.label]
    return class_numbers(manifest.classes, labels) if manifest.classes else _ranks(labels)


def _shortened(table: pa.Table) -> pa.Table:
    """The beginning of a long text is enough here."""
    columns = [
        pc.utf8_slice_codeunits(each, 0, 256) if each.type == cells.TEXT else each for each in table.columns
    ]
    return pa.Table.from_arrays(columns, schema=table.schema)


def _ranks(column: pa.ChunkedArray) -> Array:
    return np.asarray(pc.rank(column.combine_chunks(), tiebreaker="min"), np.int64)


def _sortable(column: pa.ChunkedArray) -> Array:
    is_plain = column.type in (cells.WHOLE, cells.REAL) and not column.null_count
    return np.asarray(column.to_numpy()) if is_plain else _ranks(column)


def _judge_of(truth: Array, manifest: Manifest) -> Callable[[Array], bool]:
    """Gives a test of whether a column gives these labels away.

    Sorted by such a column, neighbours have the same label, or nearly the same number.
    """
    is_classes = manifest.task == "classify"

    def doubts(labels: Array) -> Array:
        steps = labels[1:] - labels[:-1]
        return np.asarray(steps != 0 if is_classes else steps.astype(float) ** 2)

    by_chance, changes_of_class = (
        doubts(truth).sum() / max(len(truth) - 1, 1),
        len(np.unique(truth)) - 1 if is_classes else 0,
    )

    def gives_away(column: Array) -> bool:
        order = np.argsort(column, kind="stable")
        doubt, is_tie, unavoidable = doubts(truth[order]), ~is_first(column[order])[1:], changes_of_class
        if 2 * is_tie.sum() >= len(column):
            # Categories need not sort as their labels do, but each must have just one.
            doubt, unavoidable = doubt[is_tie], 0
        expected = by_chance * len(doubt)
        is_telling = expected >= FEWEST_ROWS / 2 + 2 * unavoidable
        return bool(is_telling and doubt.sum() - unavoidable <= DOUBT_LEFT * expected)

    return gives_away


def _misread(text: pa.ChunkedArray) -> str | None:
    if not len(text):
        return None
    if pc.all(pc.match_substring_regex(text, DATE_LIKE)).as_py():
        return f"since a date such as `{brief(text[0].as_py())}` is not written as 2024-01-31"
    strays = text.filter(pc.invert(pc.match_substring_regex(text, cells.NUMBER_LIKE)))
    if 0 < len(strays) <= len(text) // 10:
        return f"since among its numbers it has `{brief(strays[0].as_py())}`"
    if not len(strays) and (cell := first_cell(text, DECIMAL, ",") or first_cell(text, DECIMAL, ".")):
        if len(codes := text.filter(pc.match_substring_regex(text, r"^(0\d+|-?\d{16,})$"))):
            return f"since among its numbers it has `{brief(codes[0].as_py())}`, which is taken for a code"
        return f"though it looks like numbers, such as `{brief(cell)}`; check --decimal and its cells"
    if pc.all(pc.match_substring_regex(text, r"^[-+]?\d[\d.,]* \S{1,5}$")).as_py():
        return f"since its numbers have units, as in `{brief(text[0].as_py())}`"
    return None
