"""The built-in trainers as an adapter. Whatever can change their results belongs in builtin.py."""

import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from keepgate.protocol import Checkpoint
from keepgate_kernels.device import Device
from keepgate_workers.adapters import builtin
from keepgate_workers.order import Order, Split
from keepgate_workers.task import Task, Update
from keepgate_workers.text import samples


@dataclass(frozen=True)
class BuiltInAdapter:
    device: Device
    snapshot_seconds: float

    def train(self, order: Order, tasks: Sequence[Task]) -> Iterator[list[Update]]:
        dataset = order.dataset
        order.device, order.audited = self.device.describe(), self.device.audited
        order.versions |= {"python": platform.python_version(), "numpy": np.__version__}
        # Everything is fetched before training, so that a result never waits on the service.
        tokenizer, panel = dataset.tokenizer(), dataset.split("panel").corpus
        for updates in builtin.train(self.device, dataset, tasks, self.snapshot_seconds):
            for update in updates:
                if isinstance(update.model, bytes):
                    model = builtin.load(self.device, update.task.arm.trainer, update.model, dataset)
                    update.outputs = {"samples.json": samples(model, panel, tokenizer)}
            yield updates

    def score(
        self, order: Order, models: Mapping[Task, Path | None], open_slice: Callable[[], Split]
    ) -> Iterator[Checkpoint]:
        load = cache(lambda trainer, file: builtin.load(self.device, trainer, file, order.dataset))
        loaded = {
            task: load(task.arm.trainer, task.required(path).read_bytes()) for task, path in models.items()
        }
        split = open_slice()
        last = None
        for task, model in loaded.items():
            if task.halt:
                raise InterruptedError
            # An arm's seeds may give equal models, which are scored once.
            if model is not last:
                last, point = model, builtin.score(model, order.dataset, split.file)
            yield point
