"""Trying a sheet's trainer on this machine, as a worker would run it, on a sample. It makes no record."""

import dataclasses
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keepgate.client import Client, route
from keepgate.errors import KeepgateError
from keepgate.labcode.package import package_of
from keepgate.manifest import read_manifest
from keepgate.sheet.datasets import DatasetFacts
from keepgate.sheet.links import sheets_beside
from keepgate.sheet.model import Sheet
from keepgate.sheet.parse import parse_sheet
from keepgate.sheet.pin import pin
from keepgate.wording import nearest
from keepgate_workers.adapters.adapter import Adapter
from keepgate_workers.adapters.command import CommandAdapter
from keepgate_workers.adapters.lab_code import LabCodeAdapter
from keepgate_workers.inputs import Cache, Dataset
from keepgate_workers.order import Order, panel_of
from keepgate_workers.programs.registry import parse_command
from keepgate_workers.sample import cut_sample
from keepgate_workers.sandbox.choice import NoSandbox, find_sandbox
from keepgate_workers.sandbox.limits import Limits
from keepgate_workers.sandbox.rooms import Sandbox, remove
from keepgate_workers.settings import ProgramSettings
from keepgate_workers.task import Task

ANSWER_SECONDS = 30
LOG_TAIL_BYTES = 4000


def try_sheet(
    client: Client,
    file: Path,
    settings: ProgramSettings,
    arms: Sequence[str] = (),
    batches: int = 20,
    progress: Callable[[str], None] = lambda doing: None,
) -> dict[str, Any]:
    """Run each arm, or those named, on one seed and for at most `batches` steps, until one has a problem."""
    scratch = Path(tempfile.mkdtemp(prefix="keepgate-try-"))
    try:
        progress("packing the code")
        sheet, dataset = _prepare(client, file, settings.home, scratch)
        if unknown := [arm for arm in arms if arm not in sheet.arms]:
            raise KeepgateError(f"{sheet.name} has no arm {unknown[0]}; {nearest(unknown[0], sheet.arms)}")
        trial = _Trial(client, _adapter(sheet, settings), sheet, dataset, scratch, batches)
        results: list[_Result] = []
        for arm in arms or sheet.arms:
            progress(f"trying {arm}")
            results.append(trial.run(arm, trial.seeds[0]))
            if results[-1].problem:
                break
        works = not results[-1].problem
        if works and (judged := [result for result in results if result.arm in sheet.judged_arms]):
            progress("trying another seed")
            trial.compare_seeds(judged[0])
        return {
            "name": sheet.name,
            "works": works,
            "warnings": list(dict.fromkeys(trial.warnings)),
            "sandbox": trial.sandbox,
            "training_rows": dataset.manifest.training.rows,
            "panel_rows": dataset.manifest.panel.rows,
            "arms": [dataclasses.asdict(result) for result in results],
        }
    finally:
        remove(scratch)


def _prepare(client: Client, file: Path, home: Path, scratch: Path) -> tuple[Sheet, Dataset]:
    text = file.read_bytes()
    draft = parse_sheet(text, str(file), sheets_beside(str(file)))
    if draft.kind == "built_in":
        raise KeepgateError(f"{draft.trainer} is built in; to try it, stage the sheet with `device: host`")
    found = client.dataset(draft.dataset)
    manifest, package = read_manifest(found["manifest"]), package_of(draft.written_out or text, file, scratch)
    facts = DatasetFacts(
        found["digest"],
        manifest.vocabulary or 0,
        manifest.training.rows,
        manifest.panel.rows,
        {},
        manifest.terms,
    )
    sheet = pin(draft, facts, package.pins if package else None)
    at_hand = dict(package.files) if package else {}

    def save(digest: str, target: Path) -> None:
        if digest in at_hand:
            shutil.copyfile(at_hand[digest], target)
        elif digest in manifest.run_inputs:
            client.save(route("datasets", draft.dataset, "files", digest), target, sha256=digest)
        else:
            raise KeepgateError(f"the weights {digest} are not on this machine; to try, name them by a path")

    # The training split is kept for the next try.
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    kept = Dataset(manifest, save, Cache(home / "tried-data"))
    sample, files = cut_sample(manifest, kept.split("training"), scratch)
    kept.cache.trim()
    at_hand |= files
    return sheet, Dataset(sample, save, Cache(scratch / "files"))


def _adapter(sheet: Sheet, settings: ProgramSettings) -> Adapter:
    if sheet.kind == "command":
        for command in map(parse_command, settings.commands):
            if command.name == sheet.trainer:
                return CommandAdapter(command, settings.pass_env)
        raise KeepgateError(f"say which program {sheet.trainer} is, with --command {sheet.trainer}=PROGRAM")
    try:
        sandbox = find_sandbox(settings.home, settings.sandbox)
    except NoSandbox:
        # It is the lab's own code on the lab's own machine.
        sandbox = Sandbox(settings.home)
    return LabCodeAdapter(sandbox, Limits(), settings.pass_env, settings.sandbox_paths, ANSWER_SECONDS)


@dataclass(frozen=True)
class _Result:
    arm: str
    metrics: Mapping[str, int | str]
    weights_digest: str | None
    problem: str | None
    log: str


@dataclass
class _Trial:
    client: Client
    adapter: Adapter
    sheet: Sheet
    dataset: Dataset
    scratch: Path
    batches: int
    warnings: list[str] = field(default_factory=list)
    sandbox: str | None = None

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.sheet.seeds if isinstance(self.sheet.seeds, tuple) else (1, 2)

    def run(self, arm: str, seed: int) -> _Result:
        sheet = self.sheet
        order = Order(sheet, self.dataset, Path(tempfile.mkdtemp(dir=self.scratch)))
        task = self._task(arm, seed, order.folder)
        updates = [update for batch in self.adapter.train(order, [task]) for update in batch]
        end, points = updates[-1], [update.checkpoint for update in updates if update.checkpoint]
        self.sandbox, metrics = order.device.get("sandbox"), points[-1].metrics if points else {}
        # A finished run has a reason only if something was amiss. A control may do without a model.
        is_sound = end.outcome == "finished" and (not end.reason or (task.arm.control and not end.model))
        problem = _unmet_read(sheet, arm, metrics) if is_sound else end.reason
        if not problem and sheet.kind == "command" and sheet.fresh:
            model = end.model if isinstance(end.model, Path) else None
            try:
                list(self.adapter.score(order, {task: model}, lambda: panel_of(self.dataset)))
            except KeepgateError as error:
                problem = str(error)
        return _Result(arm, metrics, end.weights, problem or None, task.log.tail(LOG_TAIL_BYTES))

    def compare_seeds(self, first: _Result) -> None:
        """A sheet that is wrong about what the seed does cannot KEEP."""
        if len(self.seeds) < 2 or not self.sheet.bars:
            return
        second = self.run(first.arm, self.seeds[1])
        if second.problem:
            self.warnings.append(f"on seed {self.seeds[1]}, {second.problem}")
        elif self.sheet.deterministic and first.metrics != second.metrics:
            self.warnings.append(f"it says `deterministic`, but {first.arm}'s seeds score differently")
        elif not self.sheet.deterministic and first.weights_digest == second.weights_digest:
            self.warnings.append(
                f"two seeds gave {first.arm} the same weights, and would count as one; "
                "use the seed in training, or add `deterministic: true` to the sheet"
            )

    def _task(self, name: str, seed: int, folder: Path) -> Task:
        arm = self.sheet.arm(name)
        if arm.last_step > self.batches:
            arm = dataclasses.replace(arm, config=arm.config | {"batches": self.batches})
        task = Task(0, seed, list(arm.steps), required_steps=self.sheet.steps_needed(name))
        task.arm = arm
        if arm.start:
            runs = self.client.runs(arm.start.sheet, arm=arm.start.arm)
            if earlier := next((run for run in runs if run["model_digest"]), None):
                task.start = folder / "start"
                self.client.save(
                    route("runs", earlier["id"], "model"), task.start, sha256=earlier["model_digest"]
                )
            else:
                self.warnings.append(f"{arm.start.sheet} has no model yet, so {name} was tried with none")
        return task


def _unmet_read(sheet: Sheet, arm: str, metrics: Mapping[str, object]) -> str | None:
    reads = sheet.reads(arm, "checks", "power", "bars", "fresh", "fresh_checks", "outcomes")
    own = {read.metric for read in reads if not read.owner and read.step is None}
    missing = sorted(own & sheet.facts(arm).metrics.keys() - metrics.keys())
    return f"a rule reads {missing[0]}, which the run does not give" if missing else None
