"""Scoring final models on a slice. Fetching the slice spends it, so whatever else can fail comes first."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from keepgate.errors import KeepgateError
from keepgate.protocol import Checkpoint, Claim
from keepgate_kernels.model import load_model
from keepgate_workers.adapters import builtin, command
from keepgate_workers.claim_checks import Signed
from keepgate_workers.equipment import Equipment
from keepgate_workers.inputs import Dataset
from keepgate_workers.task import Task


def fresh_scores(
    equipment: Equipment,
    signed: Signed,
    dataset: Dataset,
    claim: Claim,
    tasks: Mapping[int, Task],
    folder: Path,
) -> Iterator[Checkpoint]:
    """One for each of the claim's runs, in order. `folder` is a new one, for a command's files."""
    models = {}
    for run in claim.runs:
        if not run.model:
            raise KeepgateError(f"arm {run.arm} left no model on seed {run.seed} to score on the slice")
        tasks[run.id].arm = signed.sheet.arm(run.arm)
        models[tasks[run.id]] = run.model
    if signed.sheet.is_command:
        return _by_command(equipment, signed, dataset, models, folder)
    return _built_in(equipment, signed, dataset, models)


def _built_in(
    equipment: Equipment, signed: Signed, dataset: Dataset, models: Mapping[Task, str]
) -> Iterator[Checkpoint]:
    device = equipment.devices[signed.sheet.device]
    loaded = [load_model(dataset.fetch(digest)) for digest in models.values()]
    fresh = dataset.uncached(str(signed.release.slice)).corpus
    for model in loaded:
        yield builtin.score_model(device, model, fresh)


def _by_command(
    equipment: Equipment, signed: Signed, dataset: Dataset, models: Mapping[Task, str], folder: Path
) -> Iterator[Checkpoint]:
    sheet, manifest = signed.sheet, signed.manifest
    folder.mkdir(parents=True)
    for task, digest in models.items():
        dataset.save(digest, folder / str(task.run))

    def score(task: Task, split: command.Split) -> Checkpoint:
        program, model = equipment.commands[sheet.trainer], folder / str(task.run)
        return command.score(program, sheet, dataset, task, model, split, folder / "scoring")

    # A command that only knows how to train shows that on the panel, while the slice is still sealed.
    first = next(iter(models))
    panel = command.Split(dataset.split("panel").content, manifest["panel"]["rows"], is_sealed=False)
    command.require_fresh_scores(sheet, first, score(first, panel))
    entry = next(split for split in manifest["sealed"] if split["file"] == signed.release.slice)
    fresh = command.Split(dataset.fetch(entry["file"]), entry["rows"], is_sealed=True)
    for task in models:
        yield score(task, fresh)
