"""A lab's own code as a trainer: it trains and predicts in a sandbox, and the worker does the scoring."""

import contextlib
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from keepgate import tables
from keepgate.errors import KeepgateError
from keepgate.protocol import Checkpoint
from keepgate.rules.results import metric_value
from keepgate.sheet.parts import LabCode
from keepgate.tables import BadPredictions, score_predictions, write_inputs
from keepgate_workers import disk
from keepgate_workers.log import Log
from keepgate_workers.order import Order, Split, panel_of
from keepgate_workers.programs import outputs
from keepgate_workers.programs.blinding import blinded
from keepgate_workers.programs.command_line import words_to_run
from keepgate_workers.programs.conversation import converse
from keepgate_workers.programs.folder import curve_for, lay_out, lay_out_training
from keepgate_workers.programs.process import Launch, Process, passed_environment, supply_helper
from keepgate_workers.programs.training import Training
from keepgate_workers.sandbox.code import Code, code_in
from keepgate_workers.sandbox.environments import SYSTEM_PATH, Builder, Environment
from keepgate_workers.sandbox.limits import Limits
from keepgate_workers.sandbox.rooms import Room, Sandbox
from keepgate_workers.scored import Scored
from keepgate_workers.task import Task, Update

PREDICTION_FILES = ("predictions.parquet", "predictions.csv")


class PredictFailed(KeepgateError):
    """The message may be stored: for a sealed slice it holds nothing that the program chose."""


@dataclass(frozen=True)
class LabCodeAdapter:
    sandbox: Sandbox
    limits: Limits
    passed: Collection[str] = ()
    """The variables that the operator wants passed on."""
    shared_paths: Sequence[Path] = ()
    """What else of the machine the operator lets it read."""
    answer_seconds: float = 600

    def train(self, order: Order, tasks: Sequence[Task]) -> Iterator[list[Update]]:
        environment = self._environment(order, tasks)
        for task in tasks:
            with self._room(order, environment) as room:
                lay_out_training(room.run, order, task)
                curve = curve_for(order, task, 0, needs_hits=False)
                keep_in = order.folder / str(task.run)
                training = Training("train", task, curve, room.run, keep_in, scores_itself=False)
                end = yield from training.follow(self._launch(room, _code(order).train))
                self.sandbox.take_back(room.run)
                training.add_outputs(end, self.sandbox.inside(room, "run"), all_is_model=True)
            if end.outcome == "finished":
                assert not isinstance(end.model, bytes)
                try:
                    scored = self._predict(order, environment, task, end.model, panel_of(order.dataset))
                    training.add_last_scores(end, scored)
                except PredictFailed as error:
                    end.outcome, end.reason = "fault", "; ".join(filter(None, [end.reason, str(error)]))
                end.log = task.log.content()
            yield [end]

    def score(
        self, order: Order, models: Mapping[Task, Path | None], open_slice: Callable[[], Split]
    ) -> Iterator[Checkpoint]:
        environment, first = self._environment(order, models), next(iter(models))
        # This may not be the worker that trained them, so it shows first that it can run the code.
        self._predict(order, environment, first, models[first], panel_of(order.dataset))
        split = open_slice()
        for task, model in models.items():
            yield self._predict(order, environment, task, model, split)

    def _environment(self, order: Order, tasks: Collection[Task]) -> Environment:
        """Everything is fetched here too, before any sandbox closes."""
        code, files = _code(order), _files(order)
        for digest in code.weights.values():
            order.dataset.file(digest)
        lock = order.dataset.file(code.lock).content if code.lock else b""
        builder = Builder(self.sandbox, self.limits, order.folder, lambda: all(task.halt for task in tasks))
        environment = builder.environment(code.python, lock, files)
        order.device["sandbox"] = self.sandbox.name
        order.versions = environment.installed | order.versions | {"python": environment.python.version}
        return environment

    @contextlib.contextmanager
    def _room(self, order: Order, environment: Environment) -> Iterator[Room]:
        with self.sandbox.room(order.folder) as room:
            self.sandbox.supply(room, _files(order))
            for name, digest in _code(order).weights.items():
                (room.run / "weights").mkdir(exist_ok=True)
                order.dataset.file(digest).copy_to(room.run / "weights" / name)
            room.read_only = {"env": environment.folder, "helper": supply_helper(room.folder / "helper")}
            room.machine_paths = [*environment.python.paths, *self.shared_paths]
            room.has_gpu = order.sheet.device == "cuda"
            yield room

    def _launch(self, room: Room, words: Sequence[str]) -> Launch:
        inside = partial(self.sandbox.inside, room)
        variables = {
            "PATH": f"{inside('env') / 'bin'}:{SYSTEM_PATH}:{inside('code')}",
            "VIRTUAL_ENV": str(inside("env")),
            # As if the project were installed, whichever of the two usual layouts it has.
            "PYTHONPATH": f"{inside('helper')}:{inside('code') / 'src'}:{inside('code')}",
            "KEEPGATE_RUN": str(inside("run")),
            "HOME": str(inside("tmp")),
            "TMPDIR": str(inside("tmp")),
            "USER": "lab",
        }
        watch = self.limits.watch(partial(self.sandbox.written, room))
        words = self.sandbox.confined(room, words_to_run(words, room.under_code or room.code, inside("run")))
        return Launch(words, room.code, passed_environment(self.passed) | variables, watch)

    def _predict(
        self, order: Order, environment: Environment, task: Task, model: Path | None, split: Split
    ) -> Scored:
        """The program gets the model as it was stored, so that is what is scored."""
        log = Log() if split.is_sealed else task.log

        def check() -> None:
            if task.must_abandon_scoring(split.is_sealed):
                raise InterruptedError

        with self._room(order, environment) as room:
            lay_out(room.run, order, task, task="predict", rows=split.rows)
            if model:
                outputs.lay_out(model, room.run / "outputs")
            try:
                if order.dataset.manifest.vocabulary:
                    with Process(self._launch(room, _code(order).predict), log, converses=True) as process:
                        split.file.corpus.tokenizer = order.dataset.tokenizer()
                        scores = converse(process, split.file.corpus, log, self.answer_seconds, check)
                else:
                    scores = self._predict_rows(order, room, split, log, check)
            except BadPredictions as error:
                if not split.is_sealed:
                    disk.check_after_failure(room.folder, log)
                problem = error.sealed_message if split.is_sealed else str(error)
                raise PredictFailed(f"predict failed: {problem}") from None
        metrics = {name: metric_value(value) for name, value in scores.metrics.items()}
        return Scored(step=task.arm.last_step, metrics=metrics, columns=scores.by_row)

    def _predict_rows(
        self, order: Order, room: Room, split: Split, log: Log, check: Callable[[], None]
    ) -> tables.Scored:
        manifest = order.dataset.manifest
        rows, places = (
            blinded(manifest, split.file.buffer) if split.is_sealed else (split.file.buffer, slice(None))
        )
        write_inputs(manifest, rows, room.run / "inputs.parquet")
        with Process(self._launch(room, _code(order).predict), log) as process:
            for _ in process.output():
                check()
            if failure := process.failure:
                raise BadPredictions(f"it {failure}", f"its output ends: {log.last_lines()}")
        self.sandbox.take_back(room.run)
        for path in (room.run / name for name in PREDICTION_FILES):
            # A link could lead to the labels.
            if path.exists() and stat.S_ISREG(path.lstat().st_mode):
                scored = score_predictions(manifest, rows, path)
                return tables.Scored(
                    scored.metrics, {name: each[places] for name, each in scored.by_row.items()}
                )
        raise BadPredictions(
            "it left no predictions", f"write {' or '.join(PREDICTION_FILES)} in $KEEPGATE_RUN"
        )


def _code(order: Order) -> LabCode:
    assert order.sheet.lab_code
    return order.sheet.lab_code


def _files(order: Order) -> Code:
    return code_in(order.dataset.file(_code(order).archive))
