"""Choosing each held-out split's items, so that a sealed slice holds nothing that a lab could have read."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from keepgate.freshness import MOST_SHARED

from .arrays import Array, Flags, Indices, joined
from .content.index import Index, match
from .lanes import UNSEALED
from .recipe import DatasetError
from .source import Source

# A slice is chosen from candidates with this many times its rows, which leaves room to pass some over.
SHORTLIST = 4
# Where less than this share is left of what was tried, that is more likely missed than fresh.
LEAST_LEFT = 0.1

Test = Callable[[Indices], Flags]
"""Says which of these items will not do."""


@dataclass
class Choice:
    unsealed: list[Indices]
    """The candidates of the panel and the practice slice."""
    sealed: list[Indices]
    stale: list[int] = field(default_factory=list)
    """The places of the slices that had too little that was fresh, and were kept whole to show as spent."""
    left_out: Counter[str] = field(default_factory=Counter)


def head(source: Source, items: Indices, rows: int | None) -> Indices:
    """As many as it takes to reach these rows, and the rest of the last one's unit."""
    count = len(items) if rows is None else int(np.searchsorted(np.cumsum(source.pool.rows[items]), rows)) + 1
    if count >= len(items):
        return items
    is_same_unit = source.keys[items[count:]] == source.keys[items[count - 1]]
    return items[: count + int(np.argmin(np.append(is_same_unit, False)))]


def choose(
    source: Source, rows: Sequence[int | None], names: Sequence[str], was_readable: Test | None
) -> Choice:
    """`rows` and `names` are those of each held-out split. `was_readable` looks in the other datasets."""
    candidates = source.plan.candidates
    choice = Choice(list(candidates[:UNSEALED]), [])
    slices = list(zip(candidates[UNSEALED:], rows[UNSEALED:], strict=True))
    lists = [
        _passing(source, items, wanted and SHORTLIST * wanted, was_readable or _none)
        for items, wanted in slices
    ]
    if source.plan.is_given:
        screened = _screen_given(source, rows, names, choice, [items for items, _ in lists])
    else:
        screened = _screen_lanes(source, rows[-1], [items for items, _ in lists])
    for (items, wanted), fresh, (passed, failed) in zip(slices, screened, lists, strict=True):
        whole = head(source, items, wanted)
        is_little = _rows(source, passed) < LEAST_LEFT * _rows(source, np.append(passed, failed))
        is_little |= _rows(source, fresh) < LEAST_LEFT * _rows(source, whole)
        # A lone document may be one at which another slice was cut, a few tokens in.
        if is_little or len(fresh) == 1 < len(whole):
            fresh = whole
            choice.stale.append(len(choice.sealed))
        else:
            reason = f"{source.noun} of the sealed slices that labs could read in another dataset"
            choice.left_out[reason] += int(np.isin(failed, whole).sum())
        choice.sealed.append(fresh)
    return choice


def _none(items: Indices) -> Flags:
    return np.zeros(len(items), bool)


def _screen_given(
    source: Source, rows: Sequence[int | None], names: Sequence[str], choice: Choice, lists: list[Indices]
) -> list[Indices]:
    """A panel loses only copies of what is in training. A slice loses all that an earlier split shares."""
    earlier, sealed = [source.plan.training], []
    indexes = _indexes(source, source.plan.training)
    for place, items in enumerate([*choice.unsealed, *lists]):
        is_sealed = place >= UNSEALED
        seen = source.keys[joined(earlier if is_sealed else earlier[:1])]
        against, least = (indexes, MOST_SHARED) if is_sealed else (indexes[:1], 1.0)
        kept, failed = _passing(source, items, rows[place], partial(_repeats, source, seen, against, least))
        what = f"{source.noun} or groups" if source.facts.get("group") else source.noun
        where = "the earlier files" if is_sealed else "the training file"
        if len(items) and not len(kept):
            role = "sealed" if is_sealed else "the practice slice" if place else "the panel"
            raise DatasetError(f"{names[place]} cannot be {role}: it only repeats {what} of {where}")
        choice.left_out[f"{source.noun} of {names[place]} that repeat {what} of {where}"] += len(failed)
        if is_sealed:
            sealed.append(kept)
        else:
            choice.unsealed[place] = kept
        earlier.append(source.plan.candidates[place])
        if lists and place + 1 < len(source.plan.candidates):
            indexes += _indexes(source, earlier[-1])
    return sealed


def _repeats(source: Source, seen: Indices, indexes: Sequence[Index], least: float, items: Indices) -> Flags:
    return np.isin(source.keys[items], seen) | (_shares(source, items, indexes) >= least)


def _screen_lanes(source: Source, rows: int | None, lists: list[Indices]) -> list[Indices]:
    """A slice passes over items with a near copy elsewhere in the dataset, which go to training.

    There they may show an item that was kept or that took their place, so it looks again until none fails.
    """
    sealed = [head(source, items, rows) for items in lists]
    if not (source.own_view and len(listed := np.sort(joined(lists)))):
        return sealed
    is_listed = np.zeros(len(source.keys), bool)
    is_listed[listed] = True
    rest = _indexes(source, source.plan.training[~is_listed[source.plan.training]])
    spares = [items[len(first) :] for items, first in zip(lists, sealed, strict=True)]
    while True:
        readable = rest + _indexes(source, listed[~np.isin(listed, joined(sealed))])
        kept = [
            items[_shares(source, items, readable + _indexes(source, joined(sealed[:place]))) < MOST_SHARED]
            for place, items in enumerate(sealed)
        ]
        if len(joined(kept)) == len(joined(sealed)):
            return sealed
        sealed = kept
        for place, spare in enumerate(spares):
            if rows and (lacking := rows - _rows(source, sealed[place])) > 0:
                more, failed = _passing(
                    source, spare, lacking, lambda some: _shares(source, some, rest) >= MOST_SHARED
                )
                sealed[place] = np.append(sealed[place], more)
                spares[place] = spare[~np.isin(spare, np.append(more, failed))]


def _passing(source: Source, items: Indices, rows: int | None, fails: Test) -> tuple[Indices, Indices]:
    """The first items that pass, up to these rows, and those that failed on the way."""
    passed, failed, batch_rows = items[:0], items[:0], rows
    while len(items) and (rows is None or _rows(source, passed) < rows):
        batch = head(source, items, batch_rows)
        items, verdicts = items[len(batch) :], fails(batch)
        passed, failed = np.append(passed, batch[~verdicts]), np.append(failed, batch[verdicts])
        if rows:
            # Enough to fill the gap twice over at the rate so far, so that few batches are needed.
            tried = len(passed) + len(failed)
            batch_rows = 2 * (rows - _rows(source, passed)) * tried // (len(passed) + 1)
    return head(source, passed, rows), failed


def _indexes(source: Source, items: Indices) -> list[Index]:
    if not (source.own_view and len(items)):
        return []
    return [Index.of(source.pool.content(source.own_view, items), _rows(source, items))]


def _shares(source: Source, items: Indices, indexes: Sequence[Index]) -> Array:
    if not (source.own_view and indexes):
        return np.zeros(len(items))
    return match(source.pool.content(source.own_view, items), len(items), indexes).shares


def _rows(source: Source, items: Indices) -> int:
    return int(source.pool.rows[items].sum())
