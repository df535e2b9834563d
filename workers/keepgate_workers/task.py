"""A run as an adapter sees it, and what the adapter says about it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from keepgate.errors import KeepgateError
from keepgate.protocol import Checkpoint
from keepgate.sheet.parts import Arm
from keepgate_workers.log import Log

Outcome = Literal["finished", "stopped", "fault", "error", "gave_back"]
File = bytes | Path


@dataclass(eq=False)
class Task:
    run: int
    seed: int
    arm: Arm = field(init=False)
    """Set, with what follows, once the claim has been checked."""
    steps: list[int] = field(default_factory=list)
    """Those still to score, in order."""
    stop_rule: Callable[[Checkpoint], str | None] = lambda checkpoint: None
    """Is shown each checkpoint in turn, and names the rule that ends the run there, if any."""
    required_steps: Collection[int] = ()
    """Those that may not be left out, since a rule reads them."""
    start: Path | None = None
    snapshot: Path | None = None
    step: int = 0
    """How far the run has come; at first, the snapshot's step."""
    halt: Literal["stopped", "gave_back", "lost"] | None = None
    """Set from another thread when the run must end now."""
    log: Log = field(default_factory=Log)

    def required(self, model: Path | None) -> Path:
        if model is None:
            raise KeepgateError(f"arm {self.arm.name} left no model on seed {self.seed} to score")
        return model

    def must_abandon_scoring(self, is_sealed: bool) -> bool:
        """A program gets one look at a slice, so a worker that is shutting down lets it finish."""
        return bool(self.halt) and not (is_sealed and self.halt == "gave_back")


@dataclass
class Update:
    task: Task
    checkpoint: Checkpoint | None = None
    checkpoint_model: File | None = None
    """The model at a checkpoint that the sheet lists."""
    snapshot: tuple[int, File] | None = None
    outcome: Outcome | None = None
    reason: str = ""
    model: File | None = None
    weights: str | None = None
    """The digest of the weights alone, where the model holds more than those."""
    rows: bytes | None = None
    """The file of the checkpoint's results by row."""
    log: bytes | None = None
    outputs: Mapping[str, File] = field(default_factory=dict)


def by_trainer(tasks: Iterable[Task]) -> list[tuple[str, list[Task]]]:
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.arm.trainer, []).append(task)
    return sorted(groups.items())


def reach(task: Task, checkpoint: Checkpoint) -> Update:
    """Pass the task's next checkpoint, which may be its end."""
    task.step = task.steps.pop(0)
    if rule := task.stop_rule(checkpoint):
        return Update(task, checkpoint, outcome="stopped", reason=f"the stop rule {rule} holds")
    return Update(task, checkpoint, outcome=None if task.steps else "finished")


def halted(task: Task) -> Update:
    if task.halt == "gave_back":
        return Update(task, outcome="gave_back", reason="the worker shut down")
    return Update(task, outcome="stopped")
