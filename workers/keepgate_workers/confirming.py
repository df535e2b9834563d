"""Scoring final models on a slice."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from keepgate.protocol import Checkpoint, Claim
from keepgate_workers.claim_checks import Signed
from keepgate_workers.equipment import Equipment
from keepgate_workers.order import Order, Split
from keepgate_workers.task import Task, by_trainer


def fresh_scores(
    equipment: Equipment, signed: Signed, order: Order, claim: Claim, tasks: Mapping[int, Task]
) -> Iterator[tuple[Task, Checkpoint]]:
    """One for each of the claim's runs."""
    entry = signed.manifest.held(signed.release.slice)

    @cache
    def open_slice() -> Split:
        return Split(order.dataset.uncached(entry.file), entry.rows, is_sealed=True)

    models: dict[Task, Path | None] = {}
    for run in claim.runs:
        task, path = tasks[run.id], order.folder / f"model-{run.id}"
        task.arm = signed.sheet.arm(run.arm)
        models[task] = path if run.model else None
        if run.model:
            order.dataset.save(run.model, path)
    for trainer, group in by_trainer(models):
        points = equipment.adapter(order.sheet, trainer).score(
            order, {task: models[task] for task in group}, open_slice
        )
        yield from zip(group, points, strict=True)
