"""The folder that a program is given for one run."""

import json
from pathlib import Path
from typing import Any

from keepgate_workers.adapters.adapter import Order
from keepgate_workers.programs import outputs
from keepgate_workers.programs.curve import Curve
from keepgate_workers.task import Task

FORMAT = 1


def declared_metrics(order: Order, task: Task) -> list[str]:
    return list(order.sheet.metrics or ())


def lay_out(folder: Path, order: Order, task: Task, /, **changes: Any) -> None:
    """What the program finds whatever its task is. `changes` are to run.json."""
    sheet, manifest = order.sheet, order.dataset.manifest
    run = {
        "format": FORMAT,
        "task": "train",
        "sheet": sheet.name,
        "arm": task.arm.name,
        "seed": task.seed,
        "device": sheet.device,
        "steps": task.arm.steps,
        "resume_step": None,
        "metrics": declared_metrics(order, task),
        "hits": sheet.needs_hits,
        "vocabulary": manifest.get("vocabulary"),
        "rows": manifest["panel"]["rows"],
    }
    (folder / "outputs").mkdir(parents=True)
    (folder / "run.json").write_bytes(json.dumps(run | changes).encode())
    (folder / "config.json").write_bytes(json.dumps(task.arm.config).encode())
    if tokenizer := order.dataset.tokenizer():
        (folder / "tokenizer.json").write_bytes(tokenizer)


def lay_out_training(folder: Path, order: Order, task: Task) -> None:
    lay_out(folder, order, task, resume_step=task.step if task.snapshot else None)
    order.dataset.split("training").copy_to(folder / f"training{split_suffix(order)}")
    if task.start:
        outputs.lay_out(task.start, folder / "start")
    if task.snapshot:
        task.snapshot.rename(folder / "snapshot")


def split_suffix(order: Order) -> str:
    return ".safetensors" if order.dataset.manifest.get("vocabulary") else ".parquet"


def curve_for(order: Order, task: Task, rows: int, *, needs_hits: bool) -> Curve:
    declared = declared_metrics(order, task)
    return Curve(task.arm.steps, declared, rows, needs_hits=needs_hits, has_end=task.arm.counts_steps)
