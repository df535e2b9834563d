"""A dataset's manifest: what kind of data it is, what rules may say of it, and its files by digest.

A dataset's digest is that of the manifest's text as it was stored, so keep that text and never dump it again.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from pydantic import ValidationError

from keepgate.canonical import canonical_json
from keepgate.errors import KeepgateError
from keepgate.sheet import format_1
from keepgate.sheet.facts import DatasetTerms, Frozen
from keepgate.wording import listed

Task = Literal["classify", "regress"]
ROLES = ("the panel", "the practice slice", "sealed slice 1", "sealed slice 2", "sealed slice 3")


class Split(Frozen):
    file: str
    rows: int
    documents: int | None = None
    groups: int | None = None

    @property
    def units(self) -> int:
        """How many independent observations a test can count."""
        return self.documents or self.groups or self.rows

    @property
    def size(self) -> str:
        units = f" in {self.units:,} {'documents' if self.documents else 'groups'}"
        return f"{self.rows:,} rows{units if self.documents or self.units < self.rows else ''}"


class HeldOut(Split):
    baselines: str
    """A JSON file of each baseline's metrics."""
    by_row: str | None = None
    """A file of each row's unit, its subsets and the baselines' results. Format 1 has none."""

    @property
    def files(self) -> list[str]:
        return [digest for digest in (self.file, self.baselines, self.by_row) if digest]


class Manifest(Frozen):
    """The defaults are what format 1, which knew only text, took for granted."""

    format: Literal[1, 2]
    kind: str = "text"
    unit: Literal["document", "group"] = "document"
    suffix: str = ".safetensors"
    """Of a split's file, where it is given a name."""
    terms: DatasetTerms = format_1.TERMS
    """The metrics, baselines and subsets."""
    subsets: dict[str, str] = {}  # noqa: RUF012
    """What the lab's own subsets select."""
    warnings: tuple[str, ...] = ()
    """What every sheet on this data should be told."""

    training: Split
    panel: HeldOut
    practice: HeldOut | None
    sealed: tuple[HeldOut, ...]

    vocabulary: int | None = None
    tokenizer: str | None = None
    moved_ids: bool = False
    """The source's own ids 0 and 1 are the last two of the vocabulary, to make room for the markers."""

    label: str | None = None
    task: Task | None = None
    classes: tuple[str, ...] = ()
    group: str | None = None
    columns: tuple[tuple[str, str], ...] = ()
    """The name and type of each input."""
    identifiers: tuple[str, ...] = ()
    """Inputs that only name a row or its group, and so play no part in recognising it."""

    @property
    def unsealed(self) -> list[HeldOut]:
        return [split for split in (self.panel, self.practice) if split]

    @property
    def held_out(self) -> list[HeldOut]:
        return [*self.unsealed, *self.sealed]

    @property
    def by_role(self) -> dict[str, HeldOut]:
        """The held-out splits, by what a message calls each."""
        splits = zip(ROLES, (self.panel, self.practice, *self.sealed), strict=False)
        return {role: split for role, split in splits if split}

    @property
    def readable(self) -> list[Split]:
        """The splits that labs can read."""
        return [self.training, *self.unsealed]

    @property
    def run_inputs(self) -> set[str]:
        """The files that training a run, or replaying it, may fetch."""
        return {self.training.file, *self.panel.files, *filter(None, [self.tokenizer])}

    @property
    def outline(self) -> dict[str, str]:
        """What the data is, as headings and lines to show."""
        task = f"classes {listed(self.classes, 12)}" if self.classes else "a number"
        lines = {
            "Kind": self.kind,
            "Vocabulary": self.vocabulary and f"{self.vocabulary:,}",
            "Label": self.label and f"{self.label} ({self.task}: {task})",
            "Inputs": listed((f"{name} ({kind})" for name, kind in self.columns), 8),
            "Group": self.group,
        }
        return {heading: line for heading, line in lines.items() if line}

    def held(self, file: str | None) -> HeldOut:
        if found := next((split for split in self.held_out if split.file == file), None):
            return found
        raise KeepgateError(f"{file} is no panel or slice of this dataset")

    def to_text(self) -> str:
        """For a new dataset. It holds only what was stated, so a later default changes no digest."""
        stated = self.model_dump(mode="json", exclude_unset=True)
        return canonical_json(stated).decode()


def read_manifest(stored: str | Mapping[str, Any]) -> Manifest:
    return _parse(stored if isinstance(stored, str) else json.dumps(stored))


@lru_cache(maxsize=256)
def _parse(text: str) -> Manifest:
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise KeepgateError(
            f"the dataset's manifest is damaged, or from a later Keepgate ({where}: {first['msg']})"
        ) from None
