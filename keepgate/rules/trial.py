"""A sheet laid against its results: how each run ended, and what each name in a rule stands for."""

from collections.abc import Mapping
from dataclasses import dataclass

from keepgate.rules.evaluate import Evaluator, Unknown, Value
from keepgate.rules.reads import BASELINES, START
from keepgate.rules.results import Metric, Results, RunResult, Scores, exact
from keepgate.rules.stops import stop_rule
from keepgate.rules.syntax import Node
from keepgate.sheet.model import Section, Sheet
from keepgate.sheet.problems import printable


@dataclass(frozen=True, slots=True)
class Ending:
    run: RunResult
    final: Scores | Unknown
    stop: str | None = None
    """What a stop rule did, as a clause."""
    fault: str | None = None


@dataclass(frozen=True, slots=True)
class Ruling:
    """One named rule on one seed."""

    name: str
    rule: Node
    seed: int
    value: Value


class Trial:
    def __init__(self, sheet: Sheet, results: Results) -> None:
        self.sheet = sheet
        self.results = results
        self.seeds = sorted(results.seeds)
        reported = {(run.arm, run.seed): run for run in results.runs}
        self.endings = {
            (arm, seed): self._ending(reported.get((arm, seed)) or RunResult(arm, seed, {}))
            for arm in sheet.arms
            for seed in self.seeds
        }
        self._on_panel = Evaluator(sheet.names, self.seeds, self._panel_scores)
        self._on_slice = Evaluator(sheet.names, self.seeds, self._slice_scores)
        self._rulings: dict[tuple[Section, str], list[Ruling]] = {}

    def evaluator(self, section: Section) -> Evaluator:
        return self._on_slice if section == "fresh" else self._on_panel

    def rulings(self, section: Section, arm: str) -> list[Ruling]:
        if (section, arm) not in self._rulings:
            value = self.evaluator(section).value
            self._rulings[section, arm] = [
                Ruling(name, rule, seed, value(rule, arm, seed))
                for name, rule in self.sheet.rules(section, arm).items()
                for seed in self.seeds
            ]
        return self._rulings[section, arm]

    def _ending(self, run: RunResult) -> Ending:
        last_step = self.sheet.arm(run.arm).last_step
        who = f"{run.arm} on seed {run.seed}"
        fault = f"the trainer reported a fault in {who} ({printable(run.fault)})" if run.fault else None
        for step in sorted(run.checkpoints):
            if not fault and (metric := not_finite(run.checkpoints[step].metrics)):
                fault = f"{metric} is not finite at step {step:,} of {who}"
            # Whatever a worker reported past a stop is not evidence: the run should have ended there.
            if rule := stop_rule(self.sheet, run.arm, step, run.checkpoints, self.results.baselines):
                stop = f"stop rule {rule} ended {who} at step {step:,}"
                return Ending(run, Unknown(stop, stopped=True), stop, fault)
        if last_step in run.checkpoints:
            return Ending(run, run.checkpoints[last_step], fault=fault)
        if run.halted:
            return Ending(run, Unknown(f"the owner stopped {who}", stopped=True), fault=fault)
        return Ending(run, Unknown(f"{who} did not reach step {last_step:,}"), fault=fault)

    def _panel_scores(self, arm: str, seed: int, owner: str) -> Scores | Unknown:
        if owner in BASELINES:
            return self.results.baselines.get(owner) or Unknown(f"there are no scores for {owner}")
        if owner != START:
            return self.endings[owner or arm, seed].final
        ending = self.endings[arm, seed]
        if 0 in ending.run.checkpoints:
            return ending.run.checkpoints[0]
        return (
            ending.final
            if isinstance(ending.final, Unknown)
            else Unknown(f"{arm} on seed {seed} has no step 0")
        )

    def _slice_scores(self, arm: str, seed: int, owner: str) -> Scores | Unknown:
        if owner in BASELINES:
            return self.results.fresh_baselines.get(owner) or Unknown(f"{owner} was not scored on the slice")
        ending = self.endings[owner or arm, seed]
        if isinstance(ending.final, Unknown):
            return ending.final
        return ending.run.fresh or Unknown(f"{owner or arm} on seed {seed} was not scored on the slice")


def not_finite(metrics: Mapping[str, Metric]) -> str | None:
    """The first metric, by name, that is NaN or infinite."""
    return min(
        (name for name, value in metrics.items() if type(value) is not int and exact(value) is None),
        default=None,
    )
