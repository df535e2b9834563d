"""The built-in trainers: all of a claim's runs as one job of the kernel library.

This file is part of every built-in trainer's code digest, which names it by its path.
"""

import time
from collections.abc import Iterator, Sequence

from keepgate.protocol import Checkpoint
from keepgate.rules.results import metric_value
from keepgate_kernels.device import Device
from keepgate_kernels.job import Exported, Job, Run, Score
from keepgate_kernels.rows import Corpus
from keepgate_kernels.trainers import TRAINERS
from keepgate_workers.inputs import Dataset, DatasetFile
from keepgate_workers.scored import Scored
from keepgate_workers.task import Task, Update, halted, reach

# Training and scoring pause about this often, so that progress shows and a stop is not kept waiting.
STRIDE_SECONDS = 0.5
FIRST_STRIDE = 1024


def warm(device: Device) -> None:
    """Build and load the kernels that the trainers ask for, so that a release need not wait for them."""
    for trainer in TRAINERS.values():
        for source in trainer.job_class().KERNELS:
            device.parallel_blocks(source)


def load(device: Device, trainer: str, file: bytes, dataset: Dataset) -> Exported:
    """A model that this trainer exported on this dataset."""
    job: type[Job] = TRAINERS[trainer].job_class()
    return job.load(device, file, lambda: dataset.split("training").corpus)


def score(model: Exported, dataset: Dataset, split: DatasetFile) -> Checkpoint:
    return _as_checkpoint(0, model.score(_held_out(dataset, split)))


def _held_out(dataset: Dataset, split: DatasetFile) -> Corpus:
    split.corpus.tokenizer = dataset.tokenizer()
    return split.corpus


def _as_checkpoint(step: int, score: Score) -> Checkpoint:
    return Scored(
        step=step,
        metrics={name: metric_value(value) for name, value in score.metrics.items()},
        columns=score.by_row,
        cell_counts=score.cell_counts,
    )


def _run(task: Task) -> Run:
    config = TRAINERS[task.arm.trainer].config.model_validate(task.arm.config)
    start, snapshot = (path.read_bytes() if path else None for path in (task.start, task.snapshot))
    return Run(config, task.seed, start, snapshot)


def train(
    device: Device, dataset: Dataset, tasks: Sequence[Task], snapshot_seconds: float
) -> Iterator[list[Update]]:
    """The tasks share a trainer. A snapshot is taken at each checkpoint and every `snapshot_seconds`."""
    trainer = TRAINERS[tasks[0].arm.trainer]
    runs = [_run(task) for task in tasks]
    job: Job = trainer.job_class()(device, dataset.split("training").corpus, runs)
    panel = _held_out(dataset, dataset.split("panel"))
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
            if update := _look(device, dataset, job, place, task, panel, is_due):
                updates.append(update)
                if update.outcome:
                    del live[place]
                if update.checkpoint and time.monotonic() > began + STRIDE_SECONDS:
                    break
        yield updates


def _look(
    device: Device, dataset: Dataset, job: Job, place: int, task: Task, panel: Corpus, due: bool
) -> Update | None:
    """What there is to say about a run while the job stands still."""
    task.step = job.steps[place]
    if place in job.faults:
        return Update(task, outcome="fault", reason=job.faults[place])
    if task.halt:
        update = halted(task)
    elif task.step == task.steps[0]:
        update = reach(task, _as_checkpoint(task.step, job.score(place, panel)))
        assert update.checkpoint
        if task.step in task.arm.model_steps:
            update.checkpoint_model = job.export(place)
        if update.outcome:
            update.model = job.export(place)
            if update.outcome == "finished":
                model = load(device, task.arm.trainer, update.model, dataset)
                update.checkpoint.metrics.update(model.timings(panel))
    elif due and task.step:
        update = Update(task)
    else:
        return None
    if task.step and update.outcome in (None, "gave_back"):
        update.snapshot = (task.step, job.snapshot(place))
    return update
