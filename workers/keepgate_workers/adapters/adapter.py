"""What every kind of trainer offers a worker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from keepgate.protocol import Checkpoint
from keepgate_workers.order import Order, Split
from keepgate_workers.task import Task, Update


class Adapter(Protocol):
    def train(self, order: Order, tasks: Sequence[Task]) -> Iterator[list[Update]]:
        """Train these runs, which share a trainer, until each has had an update with an outcome."""

    def score(
        self, order: Order, models: Mapping[Task, Path | None], open_slice: Callable[[], Split]
    ) -> Iterator[Checkpoint]:
        """Score each final model, in order. Opening the slice spends it, so all that can fail comes first."""
