"""What every kind of trainer offers a worker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from keepgate.protocol import Checkpoint
from keepgate.sheet.model import Sheet
from keepgate_workers.inputs import Dataset, DatasetFile
from keepgate_workers.task import Task, Update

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


class Adapter(Protocol):
    def train(self, order: Order, tasks: Sequence[Task]) -> Iterator[list[Update]]:
        """Train these runs, which share a trainer, until each has had an update with an outcome."""

    def score(
        self, order: Order, models: Mapping[Task, Path | None], open_slice: Callable[[], Split]
    ) -> Iterator[Checkpoint]:
        """Score each final model, in order. Opening the slice spends it, so all that can fail comes first."""


def panel_of(dataset: Dataset) -> Split:
    return Split(dataset.split("panel"), dataset.manifest.panel.rows, is_sealed=False)
