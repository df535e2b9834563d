"""Replaying a run, and generating text from its model, on this machine. Neither makes a record."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keepgate.canonical import sha256_hex
from keepgate.client import Client, route
from keepgate.errors import KeepgateError
from keepgate.sheet.model import Sheet
from keepgate_kernels.device import Device, DeviceError, open_device
from keepgate_kernels.job import Exported
from keepgate_kernels.rows import START_MARKER
from keepgate_kernels.trainers import TRAINERS
from keepgate_workers import text
from keepgate_workers.adapters import builtin
from keepgate_workers.claim_checks import read_pinned
from keepgate_workers.inputs import Cache, Dataset
from keepgate_workers.task import Task

MAX_TOKENS = 65_536


def _open(device: str) -> Device:
    try:
        return open_device(device)
    except DeviceError as error:
        raise KeepgateError(str(error)) from error


def _read_record(client: Client, run: int) -> tuple[dict[str, Any], Sheet, Dataset]:
    found = client.run(run)
    if not (record := found["record"]):
        raise KeepgateError(f"run {run} is {found['status']} and has no record yet; wait for it to end")
    inputs = client.request("GET", route("runs", run, "inputs"))
    sheet, manifest = read_pinned(inputs["sheet"], record["sheet_digest"], inputs["manifest"])
    if sheet.kind != "built_in":
        raise KeepgateError(
            f"run {run} was trained by the program {sheet.trainer}; only a built-in trainer's runs can be "
            "replayed or generate text here"
        )

    def save(digest: str, target: Path) -> None:
        client.save(route("runs", run, "inputs", digest), target, sha256=digest)

    return record, sheet, Dataset(manifest, save, Cache())


def generate(client: Client, run: int, prompt: str, count: int = 64, device: str = "host") -> dict[str, Any]:
    """Continue `prompt` greedily with the run's exported model."""
    record, sheet, dataset = _read_record(client, run)
    if not (digest := record["model_digest"]):
        raise KeepgateError(f"run {run} ended as {record['status']} and exported no model")
    file = client.download(route("runs", run, "model"), sha256=digest)
    model = builtin.load(_open(device), sheet.arm(record["arm"]).trainer, file, dataset)
    continued = continue_text(model, dataset.tokenizer(), prompt, count)
    return {"run": run, "model_digest": digest, "prompt": prompt, **continued}


def continue_text(model: Exported, tokenizer: bytes | None, prompt: str, count: int) -> dict[str, Any]:
    if not 1 <= count <= MAX_TOKENS:
        raise KeepgateError(f"cannot generate {count} tokens; ask for 1 to {MAX_TOKENS}")
    ids = [START_MARKER, *text.encode(tokenizer, prompt, model.vocabulary)]
    # The first call builds and loads the kernel, which is no part of the model's speed.
    model.generate(ids, 1)
    began = time.perf_counter()
    made = model.generate(ids, count)
    speed = int(len(made) / (time.perf_counter() - began))
    return {"text": text.decode(tokenizer, made), "token_ids": made, "tokens_per_second": speed}


def replay(
    client: Client,
    run: int,
    progress: Callable[[int, int], None] = lambda step, last: None,
    device: str = "host",
) -> dict[str, Any]:
    """Train the run again, as far as its last checkpoint, and compare every metric and the model's digest."""
    record, sheet, dataset = _read_record(client, run)
    recorded = {point["step"]: point["metrics"] for point in record["checkpoints"]}
    if not recorded:
        raise KeepgateError(f"run {run} ended before its first checkpoint, so there is nothing to replay")
    task = Task(run, record["seed"], steps=sorted(recorded))
    task.arm = sheet.arm(record["arm"])
    if record["start_digest"]:
        task.start = dataset.file(record["start_digest"]).path
    replayed: dict[int, dict[str, int | str]] = {}
    digest = None
    for updates in builtin.train(_open(device), dataset, [task], snapshot_seconds=math.inf):
        for update in updates:
            if update.checkpoint:
                replayed[update.checkpoint.step] = update.checkpoint.metrics
            if isinstance(update.model, bytes):
                digest = sha256_hex(update.model)
        progress(task.step, max(recorded))
    timed = TRAINERS[task.arm.trainer].measured("timed")
    # The service, not the trainer, works out a score on a subset.
    differences = [
        {"step": step, "metric": name, "recorded": value, "replayed": replayed.get(step, {}).get(name)}
        for step, metrics in sorted(recorded.items())
        for name, value in metrics.items()
        if name not in timed and not name.endswith("]") and replayed.get(step, {}).get(name) != value
    ]
    return {
        "run": run,
        # A run that the owner stopped has checkpoints, but no model.
        "matches": not differences and record["model_digest"] in (None, digest),
        "recorded_digest": record["model_digest"],
        "replayed_digest": digest,
        "same_code": TRAINERS[task.arm.trainer].code_digest == record["code_digest"],
        "checkpoints": len(recorded),
        "differences": differences,
    }
