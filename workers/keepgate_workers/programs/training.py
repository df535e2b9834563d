"""Following a program while it trains: its checkpoints, its snapshots, and how it ends."""

import contextlib
import os
import secrets
import shutil
import stat
import time
from collections.abc import Generator, Iterator
from pathlib import Path

from keepgate.protocol import Checkpoint
from keepgate.rules.results import exact
from keepgate.trainer import HANDED_OVER
from keepgate_workers import disk
from keepgate_workers.programs.curve import Curve
from keepgate_workers.programs.lines import MAX_STEP, BadReport, Line
from keepgate_workers.programs.outputs import ARCHIVE, collect, is_file_name, mend_links
from keepgate_workers.programs.process import Launch, Process
from keepgate_workers.task import Outcome, Task, Update, halted, reach

# How long a program has to save and exit. The owner's stop must take effect within two seconds.
GRACE_SECONDS = {"gave_back": 10.0, "stopped": 1.0, "lost": 0.0}
# A worker that shuts down waits this long for a model whose last score is on record.
SAVING_SECONDS = 600.0
# A checkpoint on record never changes, so it waits this long for a model that is reported after its metrics.
MODEL_SECONDS = 60.0
REPORT_FORM = '{"step": 10, "metrics": {"loss": 2.5}}'


class Training:
    def __init__(
        self, name: str, task: Task, curve: Curve, folder: Path, keep_in: Path, *, scores_itself: bool
    ) -> None:
        """`folder` is the run's, in one that only the worker can write to. What is stored goes to `keep_in`.

        Unless the program `scores_itself` it need report nothing, and its last step is left to the caller.
        """
        self._name, self._task, self._curve, self._folder = name, task, curve, folder
        self._scores_itself = scores_itself
        self._keep_in = keep_in
        keep_in.mkdir(exist_ok=True)
        self._models: dict[int, Path] = {}
        self._held: Checkpoint | None = None
        self._held_until = 0.0
        self._snapshot: tuple[int, Path] | None = None
        self._resumed_from = task.step
        self._end = task.arm.last_step if curve.has_end else MAX_STEP
        self.last: Checkpoint | None = None
        """What the program reported for its last step."""

    def follow(self, launch: Launch) -> Generator[list[Update], None, Update]:
        """Run the program, yield what is to be recorded meanwhile, and return its ending."""
        with Process(launch, self._task.log) as process:
            try:
                for update in self._updates(process):
                    if update.outcome:
                        return update
                    yield [update]
            except BadReport as error:
                yield from ([update] for update in self._release())
                return self._end_as("fault", f"reported wrongly: {error}")
            return self._ending(process)

    def add_outputs(self, end: Update, seen_as: Path, *, all_is_model: bool) -> None:
        """Give the ending the log, and what is in `outputs/`. The program knew its folder as `seen_as`."""
        log, keep_in = self._task.log, self._keep_in
        if end.outcome in ("finished", "stopped", "fault"):
            with contextlib.suppress(FileNotFoundError):
                shutil.move(self._folder / "outputs", keep_in / "outputs")
            mend_links(keep_in / "outputs", seen_as / "outputs")
            left = collect(keep_in / "outputs", keep_in / ARCHIVE, log, all_is_model=all_is_model)
            end.outputs = left.files
            if end.outcome == "finished":
                end.model, end.weights = left.model, left.weights
        if end.outcome == "finished" and not end.model:
            disk.check_after_failure(keep_in)
            end.reason = "; ".join(
                filter(None, [end.reason, f"{self._name} left no model in $KEEPGATE_RUN/outputs"])
            )
        end.log = log.content()

    def add_last_scores(self, end: Update, point: Checkpoint) -> None:
        """For a program that does not score itself. Its own curves join the worker's scores."""
        point.metrics = (self.last.metrics if self.last else {}) | point.metrics
        self._task.steps = [point.step]
        reached = reach(self._task, point)
        end.checkpoint, end.outcome, end.reason = point, reached.outcome, reached.reason or end.reason

    def _updates(self, process: Process) -> Iterator[Update]:
        task = self._task
        for chunk in process.output():
            yield from self._read(chunk)
            if task.halt:
                # One that has reported its last step is saving its model, which a signal would spoil.
                is_saving = self.last is not None
                is_awaited = is_saving and self._scores_itself and task.halt == "gave_back"
                seconds = SAVING_SECONDS if is_awaited else GRACE_SECONDS[task.halt]
                process.end_within(seconds, with_signal=not is_saving)
        yield from self._read(b"\n")
        # A program that gives its checkpoints' models must not resume past one that it has yet to give.
        owes_model = self._held and self._models
        yield from self._release()
        if not owes_model:
            yield from self._send_snapshot()
        # What is left may lack some of its lines. No snapshot follows it, so a later attempt reports it anew.
        if not process.was_interrupted:
            yield from self._hand_on(has_ended=True)
            yield from self._release()

    def _read(self, chunk: bytes) -> Iterator[Update]:
        for line in self._curve.reader.feed(chunk):
            if self._held and line.step > self._held.step:
                yield from self._release()
                yield from self._send_snapshot()
            snapshot = self._take(line)
            yield from self._hand_on(has_ended=False)
            if snapshot:
                # This line may have settled the checkpoint that the last snapshot was waiting for.
                yield from self._send_snapshot()
                if self._snapshot:
                    self._snapshot[1].unlink()
                self._snapshot = (line.step, snapshot)
            yield from self._send_snapshot()
        yield from self._hand_on(has_ended=False)
        yield from self._send_snapshot()

    def _take(self, line: Line) -> Path | None:
        """Gives a copy of the snapshot that the line names, if any."""
        task = self._task
        if line.step < self._resumed_from and line.step in task.arm.steps and "metrics" in line.fields:
            # It has ignored its snapshot, so the service sets the earlier attempts' checkpoints aside.
            task.steps, task.step, self._resumed_from = list(task.arm.steps), 0, 0
        if line.step < MAX_STEP:
            task.step = max(task.step, min(line.step, self._end))
        self._curve.take(line)
        snapshot = None if line.fields.get("snapshot") is None else self._keep(line, "snapshot")
        if line.fields.get("model") is not None and line.step in task.arm.model_steps:
            self._take_model(line)
        for name in (line.fields.get("snapshot"), line.fields.get("model")):
            if is_file_name(name) and str(name).startswith(HANDED_OVER):
                (self._folder / str(name)).unlink(missing_ok=True)
        return snapshot

    def _take_model(self, line: Line) -> None:
        if line.step in self._models:
            return
        if line.step in self._task.steps or (self._held and self._held.step == line.step):
            self._models[line.step] = self._keep(line, "model")
        else:
            self._task.log.note(
                f"the model at step {line.step} was not stored, as that checkpoint was on record already; "
                "report the model before the step's metrics"
            )

    def _keep(self, line: Line, key: str) -> Path:
        """A copy of the file that the line names. A link could be put in its place at any moment."""
        name, kept = line.fields[key], self._keep_in / f"{key}-{secrets.token_hex(8)}"
        try:
            if not is_file_name(name):
                raise FileNotFoundError
            opened = os.open(self._folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            raise BadReport(f"the {key} {name!r:.200} is not a plain file in its folder") from None
        try:
            status = os.fstat(opened)
            if not stat.S_ISREG(status.st_mode) or status.st_uid != self._folder.stat().st_uid:
                raise BadReport(f"the {key} {name!r:.200} is not a plain file in its folder")
            with os.fdopen(opened, "rb", closefd=False) as source, kept.open("wb") as target:
                shutil.copyfileobj(source, target)
        finally:
            os.close(opened)
        return kept

    def _hand_on(self, *, has_ended: bool) -> Iterator[Update]:
        for point in self._curve.ready(has_ended=has_ended):
            yield from self._release()
            if update := self._pass(point):
                yield update
        if self._held and (self._held.step in self._models or time.monotonic() >= self._held_until):
            yield from self._release()

    def _send_snapshot(self) -> Iterator[Update]:
        """It stands for all of the training before it, so that must be on record first."""
        if not self._snapshot:
            return
        task, step = self._task, self._snapshot[0]
        is_due = any(each <= step and each in task.required_steps for each in task.steps[:-1])
        is_held = self._held and self._held.step <= step
        if not (is_due or is_held or self._curve.is_waiting_for(step)):
            snapshot, self._snapshot = self._snapshot, None
            if self.last is None and self._end > step >= self._resumed_from:
                yield Update(task, snapshot=snapshot)

    def _release(self) -> Iterator[Update]:
        """The checkpoint that has been waiting for its model, if there is one."""
        point, self._held = self._held, None
        if point:
            yield Update(self._task, point, self._models.get(point.step))

    def _pass(self, point: Checkpoint) -> Update | None:
        task = self._task
        if point.step not in task.steps:
            return None
        # A model alone is no last score.
        if self._scores_itself and point.step == task.steps[-1] and not point.metrics:
            return None
        if skipped := [step for step in task.steps if step < point.step and step in task.required_steps]:
            raise BadReport(f"step {point.step} came before step {skipped[0]}, which a rule reads")
        task.steps = [step for step in task.steps if step >= point.step]
        for name, value in point.metrics.items():
            if exact(value) is None:
                return Update(task, point, outcome="fault", reason=f"{name} is {value} at step {point.step}")
        if len(task.steps) == 1:
            self.last = point
            if not self._scores_itself:
                return None
        update = reach(task, point)
        if not update.outcome and point.step in task.arm.model_steps and point.step == self._curve.furthest:
            self._held, self._held_until = point, time.monotonic() + MODEL_SECONDS
            return None
        update.checkpoint_model = self._models.get(point.step)
        # The last score goes on record at once, and stands whatever the program does next.
        return Update(task, point) if update.outcome == "finished" else update

    def _ending(self, process: Process) -> Update:
        task, failure = self._task, process.failure
        # A score that the program gave itself stands. Any other would be of whatever model it left.
        has_score = self._scores_itself and self.last is not None
        if process.broken_limit:
            return self._end_as("fault", process.broken_limit)
        # One that did not end well when it was told to may have left half a model.
        if process.was_interrupted and (failure or not has_score):
            return halted(task)
        if failure:
            disk.check_after_failure(self._folder.parent, task.log if self.last else None)
        if failure and not has_score:
            return self._end_as("error", failure)
        if failure and not self._curve.has_end:
            return self._end_as("fault", f"{failure} after it had reported a score, so it is not run again")
        if self._scores_itself and not self.last:
            if line := self._curve.reader.near_miss:
                return self._end_as(
                    "fault", f"printed `{line}`, which is not a report; print JSON like {REPORT_FORM}"
                )
            due = f"step {task.arm.last_step}" if self._curve.has_end else "a score"
            return self._end_as("error", f"exited with status 0 before it reported {due}")
        if skipped := [step for step in task.steps[:-1] if step in task.required_steps]:
            return self._end_as("fault", f"did not report step {skipped[0]}, which a rule reads")
        if failure:
            return self._end_as("finished", f"{failure} after it reported its last step")
        return Update(task, outcome="finished")

    def _end_as(self, outcome: Outcome, what_it_did: str) -> Update:
        return Update(self._task, outcome=outcome, reason=f"{self._name} {what_it_did}")
