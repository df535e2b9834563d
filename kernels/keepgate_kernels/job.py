"""What every trainer offers: a job of runs that train together, can be scored, exported and resumed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar, Protocol

from keepgate_kernels.device import Device
from keepgate_kernels.errors import ModelError
from keepgate_kernels.rows import Corpus
from keepgate_kernels.settings import TrainerConfig
from keepgate_kernels.source import Array, Source

MAX_GENERATED = 1_000_000


@dataclass(frozen=True)
class Run:
    config: Any
    """The trainer's own config, after `resolve`."""
    seed: int
    start: bytes | None = None
    """The exported model to start from, when the config names an earlier arm."""
    snapshot: bytes | None = None
    """A `Job.snapshot` to carry on from."""


@dataclass(frozen=True)
class Score:
    metrics: dict[str, int | Decimal]
    by_row: dict[str, Array]
    """For some of the metrics, each row's part of the sum."""
    cell_counts: list[int] | None = None
    """The tokens in each of the 256 cells, for a model that has cells."""


class Exported(Protocol):
    """A trainer's model, loaded from its file."""

    vocabulary: int

    def score(self, panel: Corpus) -> Score:
        """The metrics that scoring measures."""

    def generate(self, prompt_ids: Sequence[int], count: int) -> list[int]:
        """The next `count` ids, greedily."""

    def timings(self, panel: Corpus) -> dict[str, int]:
        """The timed metrics."""


class Job(Protocol):
    """Runs are named by their place in the sequence given."""

    KERNELS: ClassVar[Sequence[Source]]
    """Those that a worker builds when it starts. Any other is built on its first launch."""
    steps: list[int]
    """Batches done so far, by run."""
    faults: dict[int, str]
    """Runs that cannot go on, each with the reason. A fault says nothing about the model."""

    def __init__(self, device: Device, training: Corpus, runs: Sequence[Run]) -> None: ...

    @staticmethod
    def load(device: Device, file: bytes, training: Callable[[], Corpus]) -> Exported:
        """One of this trainer's exports. A model that refers to its training split calls `training`."""

    def advance(self, until: Mapping[int, int], halt: Callable[[], bool] = ...) -> None:
        """Train each named run up to its step. Returns early, resumably, soon after `halt()` is true."""

    def score(self, run: int, panel: Corpus) -> Score:
        """Every metric but the timed ones, from the run's export loaded afresh."""

    def export(self, run: int) -> bytes:
        """The model as a safetensors file. Equal models give equal bytes."""

    def snapshot(self, run: int) -> bytes:
        """All the state that a resumed run needs to end as an unbroken one would."""


def check_step(step: int, config: TrainerConfig) -> None:
    if step > (config.batches or 0):
        raise ValueError(f"step {step} is past the run's last, {config.batches}")


def check_prompt(prompt_ids: Sequence[int], count: int, vocabulary: int) -> None:
    if not prompt_ids or not all(0 <= token < vocabulary for token in prompt_ids):
        raise ModelError(f"a prompt is one or more token ids below {vocabulary}")
    if not 0 <= count <= MAX_GENERATED:
        raise ModelError(f"up to {MAX_GENERATED} tokens can be generated at once, not {count}")
