"""What every trainer offers: a job of runs that train together, can be scored, exported and resumed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from keepgate_kernels.device import Device
from keepgate_kernels.evaluation import Score
from keepgate_kernels.rows import Corpus


@dataclass(frozen=True)
class Run:
    config: Any
    """The trainer's own config, after `resolve`."""
    seed: int
    start: bytes | None = None
    """The exported model to start from, when the config names an earlier arm."""
    snapshot: bytes | None = None
    """A `Job.snapshot` to carry on from."""


class Job(Protocol):
    """Runs are named by their place in the sequence given."""

    steps: list[int]
    """Batches done so far, by run."""
    faults: dict[int, str]
    """Runs that cannot go on, each with the reason. A fault says nothing about the model."""

    def __init__(self, device: Device, training: Corpus, runs: Sequence[Run]) -> None: ...

    def advance(self, until: Mapping[int, int], halt: Callable[[], bool] = ...) -> None:
        """Train each named run up to its step. Returns early, resumably, soon after `halt()` is true."""

    def score(self, run: int, panel: Corpus) -> Score:
        """Every metric but the timed ones, from the run's export loaded afresh."""

    def export(self, run: int) -> bytes:
        """The model as a safetensors file. Equal models give equal bytes."""

    def snapshot(self, run: int) -> bytes:
        """All the state that a resumed run needs to end as an unbroken one would."""
