"""What the runs of a claim share: their sheet, their dataset and its splits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from keepgate.sheet.model import Sheet
from keepgate_workers.inputs import Dataset, DatasetFile

KEEPGATE_VERSION = version("keepgate")


@dataclass
class Order:
    """A claim as an adapter sees it. The adapter adds what the record should say of the circumstances."""

    sheet: Sheet
    dataset: Dataset
    folder: Path
    """Only the worker can write to it, and it lasts until the results are delivered."""
    device: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=lambda: {"keepgate": KEEPGATE_VERSION})
    audited: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Split:
    """Rows to score a model on."""

    file: DatasetFile
    rows: int
    is_sealed: bool


def panel_of(dataset: Dataset) -> Split:
    return Split(dataset.split("panel"), dataset.manifest.panel.rows, is_sealed=False)
