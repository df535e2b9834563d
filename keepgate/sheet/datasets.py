"""What staging needs to know of a dataset, and the names that each kind of dataset gives to rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from keepgate.sheet import format_1
from keepgate.sheet.facts import DatasetTerms

TEXT = format_1.TERMS

ANY_DATASET = TEXT.model_copy(update={"subsets": None})
"""What a sheet is checked against where its dataset is not at hand: the names of every kind."""


class Scored(Protocol):
    @property
    def metrics(self) -> Mapping[str, int | str]: ...


@dataclass(frozen=True)
class DatasetFacts:
    digest: str
    vocabulary: int
    training_rows: int
    panel_rows: int
    baselines: Mapping[str, Scored]
    """On the development panel."""
    terms: DatasetTerms = TEXT
