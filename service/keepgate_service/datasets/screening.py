"""Keeping a new dataset and the lab's others from showing each other's sealed slices.

A short document says little by itself: it may be a piece of a longer one elsewhere. So it is judged together
with its neighbours in the order in which it was read, which its split will no longer show.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from keepgate.freshness import MOST_SHARED
from keepgate.manifest import HeldOut, Manifest, Split

from .arrays import Flags, Hashes, Indices, joined
from .content.chunks import Chunk, View
from .content.index import Index, match
from .overlaps import Stored, views
from .source import Source

SHORT_ROWS, MOST_NEIGHBOURS = 128, 16


@dataclass(frozen=True)
class Screen:
    source: Source
    outline: Manifest
    """Of the new dataset, but for its splits."""
    others: Sequence[Stored]

    def has_slices(self, files: Sequence[str]) -> bool:
        """Whether the lab has these very slices already, and so knows their states."""
        return set(files) <= {split.file for other in self.others for split in other.manifest.sealed}

    def is_shown(self, items: Indices) -> Flags:
        """Which items labs could read elsewhere, or lie in a fresh slice in pieces too short to tell."""
        wider = self._with_neighbours(items)
        places = np.searchsorted(wider, items)
        is_shown = self._found(wider, _shown)[places]
        if len(wider) > len(items):
            is_shown |= self._found(wider, _fresh)[places] & ~self._found(items, _fresh)
        return is_shown

    def exposing_in_pieces(self) -> Indices:
        """The items that show part of a fresh slice, if many are short."""
        pool, rows = self.source.pool, self.source.pool.rows
        if not self.source.own_view or rows[rows < SHORT_ROWS].sum() < MOST_SHARED * rows.sum():
            return np.empty(0, np.int64)
        content = partial(pool.content, items=np.arange(len(rows)))
        return joined(self._carriers(cache(lambda view: Index.of(content(view), int(rows.sum()))), content))

    def exposing(self, new: Stored, split: Split) -> Indices:
        """The items of a readable split that show part of a fresh slice."""
        if any(one.file == split.file for other in self.others for one in other.manifest.readable):
            return np.empty(0, np.int64)
        return joined(self._carriers(partial(new.index, split), partial(new.content, split)))

    def _carriers(
        self, index_of: Callable[[View], Index | None], content_of: Callable[[View], Iterable[Chunk]]
    ) -> Iterator[Indices]:
        evidence: dict[View, list[Hashes]] = {}
        for other in self.others:
            for theirs, ours in views(other.manifest, self.outline):
                for split in _fresh(other):
                    if index := index_of(ours):
                        found = other.find(split, theirs, [index], evidence=True)
                        shares = other.beyond_own_training(split, found.shares)
                        is_exposed = found.is_whole | (shares >= MOST_SHARED)
                        evidence.setdefault(ours, []).append(found.hashes[is_exposed[found.places]])
        for view, parts in evidence.items():
            if len(hashes := joined(parts, np.uint64)) and (index := index_of(view)):
                yield from index.carriers(content_of(view), hashes)

    def _with_neighbours(self, items: Indices) -> Indices:
        rows = self.source.pool.rows
        short = items[rows[items] < SHORT_ROWS]
        if not (self.source.own_view and len(short)):
            return np.sort(items)
        reach = min(int(SHORT_ROWS / 2 / (rows[short].mean() + 1)) + 1, MOST_NEIGHBOURS)
        near = (short[:, None] + np.arange(-reach, reach + 1)).clip(0, len(rows) - 1)
        return np.union1d(items, near)

    def _found(self, items: Indices, splits_of: Callable[[Stored], Sequence[Split]]) -> Flags:
        by_view: dict[View, dict[str, Index]] = {}
        for other in self.others:
            for ours, theirs in views(self.outline, other.manifest):
                for split in splits_of(other):
                    if index := other.index(split, theirs):
                        by_view.setdefault(ours, {})[other.index_path(split, theirs).name] = index
        found = np.zeros(len(items), bool)
        for view, indexes in by_view.items():
            content = self.source.pool.content(view, items)
            found |= match(content, len(items), list(indexes.values())).shares >= MOST_SHARED
        return found


def _shown(dataset: Stored) -> list[Split]:
    return [
        *dataset.manifest.readable,
        *(one for one in dataset.manifest.sealed if one.file in dataset.spent),
    ]


def _fresh(dataset: Stored) -> list[HeldOut]:
    return [one for one in dataset.manifest.sealed if one.file not in dataset.spent]
