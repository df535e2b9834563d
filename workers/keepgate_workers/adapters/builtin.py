"""The built-in trainers: all of a claim's runs as one job of the kernel library."""

import pkgutil
import time
from collections.abc import Iterator, Sequence

import numpy as np

from keepgate.protocol import Checkpoint
from keepgate.rules.results import metric_value
from keepgate_kernels.device import Device
from keepgate_kernels.discrete.kernel import TRAIN
from keepgate_kernels.evaluation import EVALUATE, Score, evaluate
from keepgate_kernels.generation import GENERATE, tokens_per_second
from keepgate_kernels.job import Job, Run
from keepgate_kernels.jump.launch import JUMP
from keepgate_kernels.model import Model, load_model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.trainers import TRAINERS
from keepgate_workers.inputs import Dataset
from keepgate_workers.task import Task, Update, halted, reach

# Training and scoring pause about this often, so that progress shows and a stop is not kept waiting.
STRIDE_SECONDS = 0.5
FIRST_STRIDE = 1024


def warm(device: Device) -> None:
    """Build and load the discrete trainer's kernels now, so that no release waits for a compiler."""
    pkgutil.resolve_name(TRAINERS["discrete"].job)
    for source in (TRAIN, JUMP, EVALUATE, GENERATE):
        device.parallel_blocks(source)


def _as_checkpoint(step: int, score: Score) -> Checkpoint:
    return Checkpoint(
        step=step,
        metrics={name: metric_value(value) for name, value in score.metrics.items()},
        hits=np.packbits(score.hits).tobytes(),
        cell_counts=score.cell_counts,
    )


def score_model(device: Device, model: Model, panel: Corpus) -> Checkpoint:
    return _as_checkpoint(0, evaluate(device, model, panel))


def train(
    device: Device, dataset: Dataset, tasks: Sequence[Task], snapshot_seconds: float
) -> Iterator[list[Update]]:
    """The tasks share a trainer. A snapshot is taken at each checkpoint and every `snapshot_seconds`."""
    trainer = TRAINERS[tasks[0].arm.trainer]
    runs = [
        Run(trainer.config.model_validate(task.arm.config), task.seed, task.start, task.snapshot)
        for task in tasks
    ]
    job: Job = pkgutil.resolve_name(trainer.job)(device, dataset.split("training").corpus, runs)
    panel = dataset.split("panel").corpus
    live = dict(enumerate(tasks))
    stride, snapshot_due = FIRST_STRIDE, time.monotonic() + snapshot_seconds

    def is_halted() -> bool:
        return any(task.halt for task in live.values())

    while live:
        if not any(task.halt or job.steps[place] == task.steps[0] for place, task in live.items()):
            began, before = time.monotonic(), list(job.steps)
            job.advance(
                {place: min(task.steps[0], before[place] + stride) for place, task in live.items()}, is_halted
            )
            done = max(job.steps[place] - before[place] for place in live)
            took = time.monotonic() - began
            if done == stride or took > STRIDE_SECONDS:
                stride = max(1, int(done * STRIDE_SECONDS / took))
        began = time.monotonic()
        if is_due := began >= snapshot_due:
            snapshot_due = began + snapshot_seconds
        updates = []
        for place, task in sorted(live.items(), key=lambda item: item[1].halt is None):
            if update := _look(device, job, place, task, panel, is_due):
                updates.append(update)
                if update.outcome:
                    del live[place]
                if update.checkpoint and time.monotonic() > began + STRIDE_SECONDS:
                    break
        yield updates


def _look(device: Device, job: Job, place: int, task: Task, panel: Corpus, due: bool) -> Update | None:
    """What there is to say about a run while the job stands still."""
    task.step = job.steps[place]
    if place in job.faults:
        return Update(task, outcome="fault", reason=job.faults[place])
    if task.halt:
        update = halted(task)
    elif task.step == task.steps[0]:
        update = reach(task, _as_checkpoint(task.step, job.score(place, panel)))
        assert update.checkpoint
        if update.outcome:
            update.model = job.export(place)
            if update.outcome == "finished":
                speed = tokens_per_second(device, load_model(update.model), panel)
                update.checkpoint.metrics["tokens_per_second"] = speed
    elif due and task.step:
        update = Update(task)
    else:
        return None
    if task.step and update.outcome in (None, "gave_back"):
        update.snapshot = (task.step, job.snapshot(place))
    return update
