"""Measuring how many rows of each held-out split other splits also hold, in its dataset and in the others."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.files import sync
from keepgate.freshness import MOST_SHARED, Overlap
from keepgate.manifest import Manifest, Split
from keepgate_service.blobs import BlobStore

from .arrays import Array
from .content.chunks import LETTERS, Chunk, View
from .content.index import Index, Match, match
from .kinds import kind_named
from .source import Fetch, Items

# Change this with anything that changes an index, so that those on disk are made again.
INDEX_FORMAT = 1
# A partial view is evidence only if it tells nearly all different items apart, and they are not a mere few.
PARTIAL_VIEW_KEEPS, FEWEST_DISTINCT = 0.98, 100
MOST_REMEMBERED_BYTES = 2**16


@dataclass
class Stored:
    """A dataset whose files are at hand."""

    manifest: Manifest
    fetch: Fetch
    cache: Path
    """A folder of indexes, any of which can be made again."""
    spent: frozenset[str] = frozenset()
    """Those of its sealed slices that are no longer fresh, by file."""
    _items: dict[str, Items] = field(default_factory=dict)
    _indexes: dict[tuple[str, View], Index] = field(default_factory=dict)
    _contents: dict[tuple[str, View], list[Chunk]] = field(default_factory=dict)
    _own: dict[str, Array] = field(default_factory=dict)

    def items(self, split: Split) -> Items:
        if split.file not in self._items:
            kind = kind_named(self.manifest.kind)
            self._items[split.file] = kind.open_split(self.manifest, split.file, self.fetch)
        return self._items[split.file]

    def content(self, split: Split, view: View) -> Iterable[Chunk]:
        """A split is looked for in many others, so a small one is read only once."""
        if head := self._contents.get((split.file, view)):
            return head
        items = self.items(split)
        chunks = iter(items.content(view, np.arange(len(items.rows))))
        head = list(islice(chunks, 2))
        if len(head) == 1 and head[0].size <= MOST_REMEMBERED_BYTES:
            self._contents[split.file, view] = head
        return chain(head, chunks)

    def index_path(self, split: Split, view: View) -> Path:
        facts = [INDEX_FORMAT, view.name, view.columns, self.manifest.tokenizer, self.manifest.moved_ids]
        return self.cache / f"{split.file}-{sha256_hex(canonical_json(facts))[:16]}"

    def index(self, split: Split, view: View) -> Index | None:
        """None if the view shows too little to tell this split's items apart."""
        if (split.file, view) not in self._indexes:
            path = self.index_path(split, view)
            if not path.exists():
                self.cache.mkdir(exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self.cache) as folder:
                    made = Path(folder, "index")
                    Index.of(self.content(split, view), split.rows).save(made)
                    sync(made)
                    made.replace(path)
            self._indexes[split.file, view] = Index.load(path)
        index = self._indexes[split.file, view]
        if view.is_partial:
            full = self.index(split, views(self.manifest, self.manifest)[0][1])
            needed = PARTIAL_VIEW_KEEPS * (full or index).distinct, min(split.rows / 2, FEWEST_DISTINCT)
            if index.distinct < max(needed):
                return None
        return index

    def find(self, split: Split, view: View, indexes: Sequence[Index], *, evidence: bool = False) -> Match:
        return match(self.content(split, view), len(self.items(split).rows), indexes, evidence=evidence)

    def beyond_own_training(self, split: Split, shares: Array) -> Array:
        """Each item's share that was found elsewhere, less the share that its own training split has too."""
        if shares.any() and split.file not in self._own:
            self._own[split.file] = _shares(self, split, self, [self.manifest.training])
        return np.maximum(shares - self._own.get(split.file, 0), 0)


def at_hand(
    manifest: Manifest,
    blobs: BlobStore,
    sealed: BlobStore,
    folder: Path,
    cache: Path,
    spent: frozenset[str] = frozenset(),
) -> Stored:
    """One of the lab's datasets. Its files are copied into the folder if they are needed."""

    def fetch(digest: str) -> Path:
        if not (path := folder / digest).exists():
            is_sealed = any(split.file == digest for split in manifest.sealed)
            (sealed if is_sealed else blobs).copy_to(digest, path)
        return path

    return Stored(manifest, fetch, cache, spent)


def views(ours: Manifest, theirs: Manifest) -> Sequence[tuple[View, View]]:
    kind, other = kind_named(ours.kind), kind_named(theirs.kind)
    if ours.suffix == theirs.suffix:
        return kind.views(ours, theirs)
    return [(LETTERS, LETTERS)] if kind.has_letters(ours) and other.has_letters(theirs) else []


def measure(new: Stored, others: Sequence[Stored]) -> list[Overlap]:
    overlaps = list(_own(new)) if new.manifest.format == 1 else []
    for other in others:
        overlaps += [*_between(new, other), *_between(other, new)]
    return list(dict.fromkeys(overlaps))


def spent_at_once(split: Split) -> Overlap:
    """For a slice that was found to be readable while it was chosen, perhaps only in pieces."""
    return _overlap(split, split, split.rows, is_readable=True)


def _own(dataset: Stored) -> Iterator[Overlap]:
    """The first format did not screen a slice for near copies in its own dataset. Half of it spends it."""
    for split in dataset.manifest.sealed:
        for other in dataset.manifest.readable:
            if 2 * (rows := _rows(dataset, split, _shares(dataset, split, dataset, [other]))) >= split.rows:
                yield _overlap(split, other, rows, is_readable=True)


def _between(ours: Stored, theirs: Stored) -> Iterator[Overlap]:
    """A sealed slice is looked for everywhere, and a panel or practice slice in what labs can read."""
    readable = theirs.manifest.readable
    for place, split in enumerate(ours.manifest.held_out):
        against = [*readable, *(theirs.manifest.sealed if place >= len(ours.manifest.unsealed) else ())]
        is_anywhere = _shares(ours, split, theirs, against).any()
        for number, other in enumerate(against):
            rows = split.rows if other.file == split.file else 0
            if is_anywhere and not rows:
                shares = ours.beyond_own_training(split, _shares(ours, split, theirs, [other]))
                rows = _rows(ours, split, shares)
            if rows:
                yield _overlap(split, other, rows, is_readable=number < len(readable))


def _overlap(split: Split, other: Split, shared: int, *, is_readable: bool) -> Overlap:
    return Overlap(
        split=split.file, rows=split.rows, other=other.file, shared=shared, is_readable=is_readable
    )


def _shares(ours: Stored, split: Split, theirs: Stored, others: Sequence[Split]) -> Array:
    shares = np.zeros(1)
    for our_view, their_view in views(ours.manifest, theirs.manifest):
        if indexes := [index for other in others if (index := theirs.index(other, their_view))]:
            shares = np.maximum(shares, ours.find(split, our_view, indexes).shares)
    return shares


def _rows(dataset: Stored, split: Split, shares: Array) -> int:
    """An item that shares too little to have been left out counts for nothing."""
    return round(float((dataset.items(split).rows * np.where(shares >= MOST_SHARED, shares, 0)).sum()))
