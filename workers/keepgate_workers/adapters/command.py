"""A registered command as a trainer: files in, JSON lines and files out. See docs/workers.md."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from keepgate.errors import KeepgateError
from keepgate.protocol import Checkpoint
from keepgate.sheet.model import Sheet
from keepgate.sheet.reads import ROWS, Read, stored_name
from keepgate.sheet.syntax import PAIRED
from keepgate_workers.claim_checks import Refused
from keepgate_workers.log import Log
from keepgate_workers.order import Order, Split, panel_of
from keepgate_workers.programs import outputs
from keepgate_workers.programs.folder import curve_for, lay_out, lay_out_training
from keepgate_workers.programs.lines import BadReport
from keepgate_workers.programs.process import Launch, Process, passed_environment, supply_helper
from keepgate_workers.programs.registry import Command
from keepgate_workers.programs.training import Training
from keepgate_workers.scored import Scored
from keepgate_workers.task import Task, Update

# A command runs as the worker's user, with what that user has installed.
USER_VARIABLES = ("PATH", "HOME", "USER", "VIRTUAL_ENV")


@dataclass(frozen=True)
class CommandAdapter:
    command: Command
    passed: Collection[str] = ()
    """The variables that the operator wants passed on."""

    def train(self, order: Order, tasks: Sequence[Task]) -> Iterator[list[Update]]:
        for task in tasks:
            folder, panel = order.folder / str(task.run) / "run", panel_of(order.dataset)
            lay_out_training(folder, order, task)
            panel.file.copy_to(folder / f"panel{order.dataset.manifest.suffix}")
            curve = curve_for(order, task, panel.rows, needs_hits=order.sheet.needs_hits)
            training = Training(self.command.name, task, curve, folder, folder.parent, scores_itself=True)
            end = yield from training.follow(self._launch(self._copy(task, folder.parent / "code"), folder))
            training.add_outputs(end, folder, all_is_model=False)
            yield [end]

    def score(
        self, order: Order, models: Mapping[Task, Path | None], open_slice: Callable[[], Split]
    ) -> Iterator[Checkpoint]:
        stored = {task: task.required(model) for task, model in models.items()}
        command = self._copy(next(iter(stored)), order.folder / "code")
        # A command that cannot score, or a model that was cut short, shows while the slice is still sealed.
        for task, model in stored.items():
            trial = self._score(command, order, task, model, panel_of(order.dataset))
            _require_fresh_scores(order.sheet, task, trial)
        split = open_slice()
        for task, model in stored.items():
            yield self._score(command, order, task, model, split)

    def _copy(self, task: Task, folder: Path) -> Command:
        """It is the copy that is checked, so what runs is what the sheet pins whatever changes meanwhile."""
        copy = self.command.copied_to(folder)
        if copy.digest() != task.arm.code_digest:
            raise Refused(f"{copy.name} has changed, and is no longer the code that the sheet pins")
        return copy

    def _launch(self, command: Command, folder: Path) -> Launch:
        environment = passed_environment([*USER_VARIABLES, *self.passed])
        paths = [
            supply_helper(folder.parent / "helper"),
            command.module_folder(),
            environment.get("PYTHONPATH"),
        ]
        environment["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
        environment["KEEPGATE_RUN"] = str(folder)
        return Launch(list(map(str, command.words)), folder, environment)

    def _score(self, command: Command, order: Order, task: Task, model: Path, split: Split) -> Checkpoint:
        """The split stands in the panel's place."""
        last, log, folder = task.arm.last_step, Log(), order.folder / "scoring"
        curve = curve_for(order, task, split.rows, needs_hits=False)
        try:
            lay_out(folder, order, task, task="score", steps=[last], rows=split.rows)
            _lay_out_model(model, folder)
            split.file.copy_to(folder / f"panel{order.dataset.manifest.suffix}")
            with Process(self._launch(command, folder), log) as process:
                for chunk in process.output():
                    if task.must_abandon_scoring(split.is_sealed):
                        raise InterruptedError
                    for line in curve.reader.feed(chunk):
                        curve.take(line)
                for line in curve.reader.feed(b"\n"):
                    curve.take(line)
                problem = f"it {process.failure or f'did not report step {last}'}"
            # A score stands, whatever status the command then exits with.
            for point in curve.ready(has_ended=True):
                if point.step == last:
                    return point
        except BadReport as error:
            problem = "it reported wrongly" if split.is_sealed else str(error)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        # The reason goes into the ledger, and what a command prints may quote the text that it was given.
        if not split.is_sealed:
            problem += f"; its output ends: {log.last_lines()}"
        raise KeepgateError(f'{command.name} failed at the task "score": {problem}')


def _lay_out_model(model: Path, folder: Path) -> None:
    """`model` is always there: the lone file, or a link into the `outputs/` that training left."""
    outputs.lay_out(model, folder / "model")
    if (folder / "model").is_dir():
        (folder / "model").replace(folder / "outputs")
        (folder / "model").symlink_to(outputs.main_entry(folder / "outputs"))


def _require_fresh_scores(sheet: Sheet, task: Task, point: Checkpoint) -> None:
    """That the command scores all that the fresh rules read, or a slice would be spent for nothing."""
    for read in sorted(sheet.reads(task.arm.name, "fresh", "fresh_checks"), key=str):
        if not _gives(sheet, point, read):
            raise KeepgateError(f'the task "score" does not give {read}, which a fresh rule reads')


def _gives(sheet: Sheet, point: Checkpoint, read: Read) -> bool:
    main = sheet.terms.main
    columns = set(point.columns if isinstance(point, Scored) else ()) | ({main} if point.hits else set())
    if read.op in PAIRED:
        return bool(columns) if read.owner in sheet.baselines else (read.metric or main) in columns
    if read.op != "name" or read.owner in sheet.baselines or (read.subset and read.metric == ROWS):
        return True
    # Plain `hits` may be those of a metric with a name of its own.
    has_column = read.metric in columns or (main in columns and main not in point.metrics)
    follows_from_rows = read.metric in point.metrics and has_column
    return stored_name(read.metric, read.subset) in point.metrics or follows_from_rows
