"""A registered command as a trainer: files in, JSON lines and files out. See docs/workers.md."""

import errno
import json
import os
import selectors
import shutil
import subprocess
import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from keepgate.errors import KeepgateError
from keepgate.protocol import Checkpoint, FileName
from keepgate.rules.reads import BASELINES
from keepgate.rules.syntax import PAIRED
from keepgate.sheet.model import Sheet
from keepgate_workers.adapters.output import BadCheckpoint, Log, StepLines, read_checkpoint
from keepgate_workers.adapters.registry import Command
from keepgate_workers.claim_checks import Refused
from keepgate_workers.inputs import Dataset
from keepgate_workers.task import Task, Update, halted, reach

FORMAT = 1
MAX_OUTPUTS = 256
MAX_FILE_BYTES = 2**30
FULL_DISK_BYTES = 2**20
HALT_POLL_SECONDS = 0.1
LOG_TAIL_BYTES = 500
NOT_FINITE = ("NaN", "Infinity", "-Infinity")
# Secrets go by too many names to list, so the environment is chosen rather than filtered.
PASSED_ON = ("PATH", "HOME", "USER", "LANG", "TZ", "LD_LIBRARY_PATH", "VIRTUAL_ENV")
PASSED_ON_PREFIXES = ("LC_", "CUDA_", "NVIDIA_", "OMP_", "RAYON_", "RUST_")
WARDEN = Path(__file__).with_name("warden.py")
FILE_NAME = TypeAdapter(FileName)


class Split(NamedTuple):
    content: bytes
    rows: int
    is_sealed: bool


def train(
    command: Command, sheet: Sheet, dataset: Dataset, task: Task, folder: Path
) -> Iterator[list[Update]]:
    files = {f"{name}.safetensors": dataset.split(name).content for name in ("training", "panel")}
    _lay_out(folder, sheet, dataset, task, files | {"snapshot": task.snapshot})
    log = Log()
    end = None
    with closing(_run(command, folder, task, log)) as lines:
        try:
            for line in lines:
                if update := _take(line, sheet, dataset, task, folder):
                    if not update.outcome:
                        yield [update]
                        continue
                    # The last checkpoint counts only once the command has ended well.
                    end = update
                    if end.outcome != "finished":
                        break
        except BadCheckpoint as error:
            end = Update(task, outcome="fault", reason=f"{command.name} reported wrongly: {error}")
        except subprocess.CalledProcessError as error:
            if shutil.disk_usage(folder).free < FULL_DISK_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
            end = Update(
                task, outcome="error", reason=f"{command.name} exited with status {error.returncode}"
            )
        except InterruptedError:
            end = halted(task)
    if end is None:
        reason = f"{command.name} exited with status 0 before it reported step {task.steps[0]}"
        end = Update(task, outcome="error", reason=reason)
    if end.outcome in ("finished", "stopped", "fault"):
        outputs = end.outputs = _outputs(folder / "outputs", log)
        if end.outcome == "finished":
            end.model = next((path for path in outputs.values() if _is_model(path)), None)
    end.log = log.content()
    yield [end]


def score(
    command: Command, sheet: Sheet, dataset: Dataset, task: Task, model: Path, split: Split, folder: Path
) -> Checkpoint:
    """Have the command score a final model on the split, which stands in the panel's place."""
    last, log, found = task.arm.last_step, Log(), None
    files = {"panel.safetensors": split.content}
    _lay_out(folder, sheet, dataset, task, files, task="score", steps=[last], rows=split.rows)
    shutil.copyfile(model, folder / "model")
    try:
        with closing(_run(command, folder, task, log)) as lines:
            for line in lines:
                if not found and line["step"] == last and "metrics" in line:
                    found = read_checkpoint(line, sheet.metrics or (), split.rows)
        if found:
            return found
        problem = f"it did not report step {last}"
    except BadCheckpoint as error:
        problem = str(error)
    except subprocess.CalledProcessError as error:
        problem = f"it exited with status {error.returncode}"
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    # The reason goes into the ledger, and what a command prints may quote the text that it was given.
    if not split.is_sealed:
        problem += f"; its output ends: {log.content()[-LOG_TAIL_BYTES:].decode(errors='replace')}"
    raise KeepgateError(f'{command.name} failed at the task "score": {problem}')


def require_fresh_scores(sheet: Sheet, task: Task, point: Checkpoint) -> None:
    """That the command scores all that the fresh rules read, or a slice would be spent for nothing."""
    for rule in sheet.rules("fresh", task.arm.name).values():
        for read in sorted(sheet.names.reads(rule)):
            is_own = read.op == "name" and read.owner not in BASELINES
            if (is_own and read.metric not in point.metrics) or (read.op in PAIRED and point.hits is None):
                raise KeepgateError(f'the task "score" does not give {read}, which a fresh rule reads')


def _lay_out(
    folder: Path,
    sheet: Sheet,
    dataset: Dataset,
    task: Task,
    inputs: Mapping[str, bytes | None],
    /,
    **changes: Any,
) -> None:
    manifest = dataset.manifest
    run = {
        "format": FORMAT,
        "task": "train",
        "sheet": sheet.name,
        "arm": task.arm.name,
        "seed": task.seed,
        "device": sheet.device,
        "steps": task.arm.steps,
        "resume_step": None if task.snapshot is None else task.step,
        "metrics": sheet.metrics,
        "hits": sheet.needs_hits,
        "vocabulary": manifest["vocabulary"],
        "rows": manifest["panel"]["rows"],
    }
    files = {
        "run.json": json.dumps(run | changes).encode(),
        "config.json": json.dumps(task.arm.config).encode(),
        "tokenizer.json": dataset.tokenizer(),
        **inputs,
    }
    (folder / "outputs").mkdir(parents=True)
    for name, content in files.items():
        if content is not None:
            (folder / name).write_bytes(content)


def _run(command: Command, folder: Path, task: Task, log: Log) -> Generator[dict[str, Any], None, None]:
    """The command's lines that name a step. However this ends, no process of the command is left."""
    # Fetching the data can take long enough for a rebuild.
    if command.digest() != task.arm.code_digest:
        raise Refused(f"{command.name} has changed, and is no longer the code that the sheet pins")
    environment = {
        key: value
        for key, value in os.environ.items()
        if key in PASSED_ON or key.startswith(PASSED_ON_PREFIXES)
    }
    lines = StepLines()
    with (
        subprocess.Popen(
            [sys.executable, "-P", WARDEN, *command.words],
            cwd=folder,
            env=environment | {"PYTHONUNBUFFERED": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Ctrl-C is for the worker, which then gives the run back.
            start_new_session=True,
        ) as warden,
        selectors.DefaultSelector() as pipes,
    ):
        assert warden.stdout and warden.stderr
        pipes.register(warden.stdout, selectors.EVENT_READ)
        pipes.register(warden.stderr, selectors.EVENT_READ)
        while pipes.get_map():
            if task.halt:
                raise InterruptedError
            for pipe, _ in pipes.select(HALT_POLL_SECONDS):
                chunk = os.read(pipe.fd, 2**16)
                log.add(chunk)
                if pipe.fileobj is warden.stdout:
                    yield from lines.feed(chunk)
                if not chunk:
                    pipes.unregister(pipe.fileobj)
    if warden.returncode:
        raise subprocess.CalledProcessError(warden.returncode, command.name)


def _take(line: dict[str, Any], sheet: Sheet, dataset: Dataset, task: Task, folder: Path) -> Update | None:
    """A step that the sheet did not register, or that is on record already, shows only progress."""
    step = line["step"]
    task.step = max(task.step, min(step, task.arm.last_step))
    snapshot = None
    if line.get("snapshot") is not None and task.steps and 0 <= step <= task.steps[0]:
        snapshot = (step, _read_snapshot(folder, line["snapshot"]))
    if step not in task.steps or "metrics" not in line:
        return Update(task, snapshot=snapshot) if snapshot and step < task.steps[0] else None
    if step != task.steps[0]:
        raise BadCheckpoint(f"step {step} came before the checkpoint at step {task.steps[0]}")
    checkpoint = read_checkpoint(line, sheet.metrics or (), dataset.manifest["panel"]["rows"])
    for name, value in checkpoint.metrics.items():
        if value in NOT_FINITE:
            return Update(task, checkpoint, outcome="fault", reason=f"{name} is {value} at step {step}")
    update = reach(task, checkpoint)
    update.snapshot = None if update.outcome else snapshot
    return update


def _is_storable(path: Path, folder: Path) -> bool:
    """Links and `..` could name any file that the worker can read, its own secrets included."""
    return (
        not path.is_symlink()
        and path.is_file()
        and path.resolve().is_relative_to(folder.resolve())
        and path.stat().st_size <= MAX_FILE_BYTES
    )


def _is_file_name(name: object) -> bool:
    try:
        FILE_NAME.validate_python(name)
    except ValidationError:
        return False
    return True


def _read_snapshot(folder: Path, name: Any) -> bytes:
    if not (_is_file_name(name) and _is_storable(folder / name, folder)):
        raise BadCheckpoint(f"the snapshot {name!r:.200} is not a plain file of at most 1 GiB in its folder")
    return Path(folder, name).read_bytes()


def _is_model(path: Path) -> bool:
    return path.name.partition(".")[0] == "model"


def _outputs(folder: Path, log: Log) -> dict[str, Path]:
    stored: dict[str, Path] = {}
    for path in sorted(folder.glob("*"), key=lambda path: (not _is_model(path), path.name)):
        if len(stored) < MAX_OUTPUTS and _is_file_name(path.name) and _is_storable(path, folder.parent):
            stored[path.name] = path
        else:
            log.note(
                f"outputs/{path.name} was not stored: only {MAX_OUTPUTS} plain, plainly named files to 1 GiB"
            )
    return stored
