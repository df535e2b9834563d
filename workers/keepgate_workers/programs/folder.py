"""The folder that a program is given for one run."""

import json
import shutil
from pathlib import Path
from typing import Any

from keepgate_workers.order import Order
from keepgate_workers.programs import outputs
from keepgate_workers.programs.curve import Curve
from keepgate_workers.task import Task

FORMAT = 1


def declared_metrics(order: Order) -> list[str]:
    """Those that the program itself may report. A lab's code has no say in what Keepgate works out."""
    sheet = order.sheet
    return [
        name for name in sheet.metrics or () if sheet.kind == "command" or name not in sheet.terms.metrics
    ]


def lay_out(folder: Path, order: Order, task: Task, /, **changes: Any) -> None:
    """What the program finds whatever its task is. `changes` are to run.json."""
    sheet, manifest = order.sheet, order.dataset.manifest
    run: dict[str, Any] = {
        "format": FORMAT,
        "task": "train",
        "sheet": sheet.name,
        "arm": task.arm.name,
        "seed": task.seed,
        "device": sheet.device,
        "steps": task.arm.steps,
        "resume_step": None,
        "metrics": declared_metrics(order),
        "hits": sheet.needs_hits,
        "vocabulary": manifest.vocabulary,
        "rows": manifest.panel.rows,
    }
    if manifest.label:
        run |= {"label": manifest.label, "classes": manifest.classes, "group": manifest.group}
    (folder / "outputs").mkdir(parents=True)
    (folder / "run.json").write_bytes(json.dumps(run | changes).encode())
    (folder / "config.json").write_bytes(json.dumps(task.arm.config).encode())
    if tokenizer := order.dataset.tokenizer():
        (folder / "tokenizer.json").write_bytes(tokenizer)


def lay_out_training(folder: Path, order: Order, task: Task) -> None:
    lay_out(folder, order, task, resume_step=task.step if task.snapshot else None)
    order.dataset.split("training").copy_to(folder / f"training{order.dataset.manifest.suffix}")
    if task.start:
        outputs.lay_out(task.start, folder / "start")
    if task.snapshot:
        shutil.move(task.snapshot, folder / "snapshot")


def curve_for(order: Order, task: Task, rows: int, *, needs_hits: bool) -> Curve:
    declared = declared_metrics(order)
    return Curve(task.arm.steps, declared, rows, needs_hits=needs_hits, has_end=task.arm.counts_steps)
