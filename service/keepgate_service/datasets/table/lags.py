"""Finding columns that hold other rows' labels, such as yesterday's sales or last week's mean."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keepgate.wording import listed

from ..arrays import Array, bounds_of
from ..recipe import DatasetError
from . import cells
from .matches import FEWEST_CHANGES, MATCHES, MATCHES_AMONG_MANY, is_proof
from .rows import Rows
from .running import find_extremes, find_totals
from .windows import find_windows

SAMPLE_CELLS, SAMPLE_ROWS, FEWEST_ROWS = 2**21, 8192, 60
MOST_HOLDERS = 8
NUMBERS = cells.WHOLE, cells.REAL, cells.TRUTH
MISSING, NO_LABEL = 0, -1
"""Codes of cells. Each label has a code of its own, from 1."""

Holders = Callable[[int], Iterable[int]]
"""Gives the rows that hold a row's label."""


def find_lags(
    rows: Rows, labels: pa.ChunkedArray, counts: Sequence[int], group: str | None = None
) -> dict[str, Holders]:
    """By column. `counts` are the rows of each given split, and the first rows of each are looked at."""
    is_text = labels.type == cells.TEXT
    numbers = [field.name for field in rows.schema if field.type in NUMBERS and field.name != rows.label]
    texts = [field.name for field in rows.schema if field.type == cells.TEXT and field.name != rows.label]
    if len(labels) < FEWEST_ROWS:
        return {}
    labels = labels if is_text else labels.cast(cells.REAL, safe=False)
    values = pc.unique(labels)
    copies = [rows.label, *(texts if is_text else numbers)]
    # Two classes are summed as 0 and 1, whatever their names.
    sums = numbers if not is_text or len(values) == 2 else []
    names = list(dict.fromkeys([*copies, *sums]))
    most = min(SAMPLE_ROWS, max(SAMPLE_CELLS // len(names), 4 * FEWEST_ROWS))
    are_rare = not is_text and _are_rare(values.to_numpy(), len(labels))
    lags: dict[str, Holders] = {}
    for start, count in zip(bounds_of(np.array(counts)), counts, strict=False):
        if count < FEWEST_ROWS:
            continue
        items = start + np.arange(min(count, most))
        sample = pa.concat_tables(rows.gathered(items, names, lambda _, table: table))
        codes = _codes(sample.select(copies), values)
        if _is_cycle(own := codes[0]):
            continue
        for place, offset in _likeliest_offsets(codes, own, len(values)):
            name, found = copies[place], list[Holders]()
            if _is_lag(codes[place], own, offset) and not _follows_own(sample[name], sample[rows.label]):
                found.append(_at_offsets([offset], len(labels)))
            # Rare labels are followed by value too, since each row that had no label has shifted the others.
            if are_rare and (found or (name not in lags and _is_made_of_labels(codes[place], own))):
                found.append(_by_value(rows.column(name), labels))
            if found:
                lags[name] = _together(found)
        if others := [name for name in sums if name not in lags and name != group]:
            labelled = _two_ways(own) if is_text else _numbers(sample.select([rows.label]))
            lags |= _over_windows(others, _numbers(sample.select(others)), labelled, len(labels))
    return lags


def _two_ways(own: Array) -> Array:
    """Two classes as 0 and 1, and as 1 and 0."""
    return np.stack([own == 1, own != 1]) * 1.0


def _over_windows(names: list[str], columns: Array, labelled: Array, rows: int) -> dict[str, Holders]:
    """A running total is refused: whichever rows were left out, the rest would tell their labels' sum."""
    if totals := {names[place]: None for labels in labelled for place in find_totals(columns, labels)}:
        raise DatasetError(
            f"the labels add up to {listed(totals, 8)} from row to row, so code could work a sealed label "
            "out from its neighbours; drop that from the table"
        )
    windows = dict(find_windows(columns, labelled[0]))
    for labels in labelled:
        windows.update(find_extremes(columns, labels))
    return {names[place]: _at_offsets(offsets, rows) for place, offsets in windows.items()}


def _end_to_end(sample: pa.Table, kind: pa.DataType) -> pa.ChunkedArray:
    """All columns as one, since a call for each would slow a wide table."""
    return pa.chunked_array(
        chunk.cast(kind, safe=False) for column in sample.columns for chunk in column.chunks
    )


def _numbers(sample: pa.Table) -> Array:
    return np.asarray(_end_to_end(sample, cells.REAL)).reshape(sample.num_columns, -1)


def _codes(sample: pa.Table, values: pa.Array) -> Array:
    """A row of codes for each column."""
    found = pc.index_in(
        _end_to_end(sample, values.type), pa.concat_arrays([pa.nulls(1, values.type), values])
    )
    return np.asarray(found.fill_null(NO_LABEL)).reshape(sample.num_columns, -1)


def _likeliest_offsets(codes: Array, own: Array, values: int) -> Iterator[tuple[int, int]]:
    """For each column that is largely made of labels, how many rows above are those that it matches best.

    With a random number for each label, that is the peak of the two columns' cross-correlation.
    """
    size, places = len(own), np.flatnonzero((codes > 0).mean(axis=1) >= MATCHES_AMONG_MANY / 2)
    numbers = np.random.RandomState(0).rand(values + 2)
    numbers -= numbers[own].mean()
    numbers[[MISSING, NO_LABEL]] = 0
    products = np.fft.rfft(numbers[codes[places]], 2 * size) * np.fft.rfft(numbers[own], 2 * size).conj()
    offsets = np.array([each for distance in range(1, size // 2) for each in (distance, -distance)])
    # Far offsets have fewer rows to match, which this leaves as a slight preference for near ones.
    matches = np.fft.irfft(products)[:, offsets] / np.sqrt(size - np.abs(offsets))
    return zip(places.tolist(), offsets[matches.argmax(axis=1)].tolist(), strict=True)


def _is_lag(column: Array, own: Array, offset: int) -> bool:
    """It must match where the label has changed, too, which no mere copy of the row's own label does."""
    places = np.arange(max(offset, 0), len(own) + min(offset, 0))
    places = places[column[places] != MISSING]
    others = own[places - offset]
    is_match, is_change = column[places] == others, others != own[places]
    if is_change.sum() < FEWEST_CHANGES:
        return False
    return is_proof(min(is_match.mean(), is_match[is_change].mean()), others[is_match])


def _is_made_of_labels(column: Array, own: Array) -> bool:
    """Of many different ones: a flag of 0 or 1 may equal a label by chance."""
    return bool(np.mean((column > 0) & (column != own)) >= MATCHES and 2 * len(set(column)) >= len(own))


def _is_cycle(own: Array) -> bool:
    """Labels that go round and round, as in a made-up table, would make a lag of any column that does too."""
    return own.tobytes().find(own[: len(own) // 2].tobytes(), 1) > 0


def _follows_own(column: pa.ChunkedArray, labels: pa.ChunkedArray) -> bool:
    """Whether a row's own label settles its cell. In a sorted file, the label plus one is like a lag."""
    pairs = pa.table({"cell": column, "label": labels}).drop_null()
    if 2 * (distinct := len(pc.unique(pairs["label"]))) <= pairs.num_rows:
        return bool(pairs.group_by(["cell", "label"]).aggregate([]).num_rows == distinct)
    return labels.type != cells.TEXT and len(set(pairs["cell"].to_numpy() - pairs["label"].to_numpy())) == 1


def _are_rare(values: Array, rows: int) -> bool:
    """Whether labels hardly repeat and are not evenly spaced, so that a cell seldom equals one by chance."""
    gaps = np.diff(np.sort(values))
    return bool(len(values) >= MATCHES * rows and np.mean(gaps < 1.5 * gaps.min()) < 0.5)


def _at_offsets(offsets: Sequence[int], rows: int) -> Holders:
    return lambda row: [row + offset for offset in offsets if 0 <= row + offset < rows]


def _by_value(column: pa.ChunkedArray, labels: pa.ChunkedArray) -> Holders:
    """For a file whose rows are in no order. A value that many rows hold, such as 0, tells of none."""
    held, wanted = column.cast(cells.REAL, safe=False).to_numpy(), labels.to_numpy()
    order = np.argsort(held)
    held = held[order]

    def holders(row: int) -> Iterable[int]:
        found = order[held.searchsorted(wanted[row]) : held.searchsorted(wanted[row], "right")]
        return [each for each in found.tolist() if each != row] if len(found) <= MOST_HOLDERS else []

    return holders


def _together(ways: Sequence[Holders]) -> Holders:
    return lambda row: [holder for way in ways for holder in way(row)]
