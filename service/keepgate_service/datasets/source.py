"""What a kind of dataset must supply. Splitting, sealing and storing are the same for all kinds.

An item is a document of a text or a row of a table. Items with one key are a unit, which stays in one split.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from keepgate.manifest import Manifest
from keepgate.progress import Progress
from keepgate.rows.forms import Form
from keepgate.sheet.facts import DatasetTerms

from .arrays import Array, Indices
from .content.chunks import Chunk, View
from .inputs import Inputs
from .lanes import Plan
from .recipe import DatasetError, Recipe


class Items(Protocol):
    """Items on disk, numbered from 0: all that was read, or one stored split."""

    @property
    def rows(self) -> Indices:
        """Of each item."""

    def content(self, view: View, items: Indices) -> Iterator[Chunk]: ...


class Pool(Items, Protocol):
    def write(self, items: Indices, most_rows: int | None, path: Path) -> int:
        """Make a split's file of these items in this order, and give its rows."""


@dataclass(frozen=True)
class Scores:
    """Of one held-out split."""

    baselines: dict[str, dict[str, Any]]
    by_row: dict[str, Array]
    """`BASELINE/METRIC` and `subset/NAME`."""
    forms: dict[str, Form]
    """How each metric that has results by row follows from them."""


@dataclass
class Source:
    """Users' files, read."""

    pool: Pool
    keys: Indices
    plan: Plan
    facts: dict[str, Any]
    """For the manifest."""
    noun: str
    """What its items are called."""
    own_view: View | None = None
    """In which a near copy of an item shows, if the keys alone would miss one."""
    files: list[Path] = field(default_factory=list)
    """Others that `facts` names by digest."""
    duplicates: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """How many, by what they were."""


Fetch = Callable[[str], Path]
"""Gives the file with this digest."""


@dataclass(frozen=True)
class Written:
    """A new dataset whose splits are on disk, but not yet scored."""

    manifest: Manifest
    fetch: Fetch
    scratch: Path


class Kind(Protocol):
    """A package that `kinds.py` lists."""

    def read(self, inputs: Inputs, recipe: Recipe, scratch: Path, progress: Progress) -> Source: ...

    def score(self, dataset: Written, progress: Progress) -> Iterator[Scores]:
        """For each held-out split."""

    def warnings(self, dataset: Written) -> Iterator[str]: ...

    def open_split(self, manifest: Manifest, file: str, fetch: Fetch) -> Items: ...

    def views(self, ours: Manifest, theirs: Manifest) -> Sequence[tuple[View, View]]:
        """In which to compare two datasets whose splits this package can open. The fullest is first."""

    def has_letters(self, manifest: Manifest) -> bool:
        """Whether it holds text, by which it can be compared with any other kind."""


def with_subsets(terms: DatasetTerms, recipe: Recipe) -> dict[str, Any]:
    """A kind's terms and the lab's own subsets, as the manifest states them."""
    if taken := sorted(recipe.subsets.keys() & set(terms.subsets or ())):
        raise DatasetError(f"this kind of data has a subset called {taken[0]} already; choose another name")
    return terms.model_dump(exclude_defaults=True) | {"subsets": [*(terms.subsets or ()), *recipe.subsets]}
