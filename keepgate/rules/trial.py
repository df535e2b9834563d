"""A sheet laid against its results: how each run ended, and what each name in a rule stands for."""

from collections import Counter
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

from keepgate.rules.differences import Differences
from keepgate.rules.evaluate import Evaluator, Unknown, Value
from keepgate.rules.possible import why_impossible
from keepgate.rules.reasons import Cause, because
from keepgate.rules.results import Pairings, Results, RunResult, Scores, finite_values
from keepgate.rules.stops import stop_rule
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import ON_SLICE, RuleGroup
from keepgate.sheet.reads import START
from keepgate.sheet.syntax import Node


class RunEnd(NamedTuple):
    run: RunResult
    final: Scores | Unknown
    stop: Cause | None = None
    """What a stop rule did."""
    fault: Cause | None = None


class Ruling(NamedTuple):
    """One named rule on one seed."""

    name: str
    rule: Node
    seed: int
    value: Value


class Trial:
    def __init__(self, sheet: Sheet, results: Results, *, count_every_seed: bool = False) -> None:
        self.sheet = sheet
        self.results = results
        self.seeds = sorted(results.seeds)
        self.is_format_1 = results.format == 1
        """Format 1 knew no ranges, and took any two seeds with different model files as two."""
        reported = {(run.arm, run.seed): run for run in results.runs}
        self.endings = {
            (arm, seed): self._ending(reported.get((arm, seed)) or RunResult(arm, seed, {}))
            for arm in (*sheet.arms, *sheet.earlier)
            for seed in self.seeds
        }
        counted = None if count_every_seed or self.is_format_1 else self._seeds_to_average
        self._differences, self._evaluators = {}, {}
        for on_slice, pairings in ((False, results.pairings), (True, results.fresh_pairings)):
            lookup = partial(self.scores, "fresh" if on_slice else "bars")
            found = self._differences[on_slice] = Differences(sheet, self.seeds, counted, lookup, pairings)
            self._evaluators[on_slice] = Evaluator(
                sheet.names, self.seeds, lookup, pairings, counted, found.beats
            )
        self._rulings: dict[tuple[RuleGroup, str], list[Ruling]] = {}
        self._counted: dict[str, list[int]] = {}

    def evaluator(self, section: RuleGroup) -> Evaluator:
        return self._evaluators[section in ON_SLICE]

    def differences(self, section: RuleGroup) -> Differences:
        return self._differences[section in ON_SLICE]

    def rulings(self, section: RuleGroup, arm: str) -> list[Ruling]:
        if (section, arm) not in self._rulings:
            value = self.evaluator(section).value
            self._rulings[section, arm] = [
                Ruling(name, rule, seed, value(rule, arm, seed))
                for name, rule in self.sheet.rules(section, arm).items()
                for seed in self.seeds
            ]
        return self._rulings[section, arm]

    def scores(
        self, section: RuleGroup, arm: str, seed: int, owner: str, step: int | None = None
    ) -> Scores | Unknown:
        """What `owner` stands for in a rule of this arm and seed; "" is that run itself."""
        on_slice = section in ON_SLICE
        if owner in self.sheet.baselines:
            baselines = self.results.fresh_baselines if on_slice else self.results.baselines
            code = "baseline_not_on_slice" if on_slice else "no_scores"
            return baselines.get(owner) or Unknown(because(code, owner=owner))
        if owner == START:
            owner, step = "", 0
        ending = self.endings[self.sheet.other(arm, owner) or arm, seed]
        run = ending.run
        if step is not None and step in run.checkpoints and not (ending.stop and step > ending.stop["step"]):
            return run.checkpoints[step]
        if isinstance(ending.final, Unknown) or (step is None and not on_slice):
            return ending.final
        if step is not None:
            return Unknown(because("no_step", arm=run.arm, seed=seed, step=step))
        return run.fresh or Unknown(because("run_not_on_slice", arm=run.arm, seed=seed))

    def counted_seeds(self, arm: str) -> list[int]:
        """One seed for each different run: runs with the same weights, or the same results, are one.

        A run with no model is not counted.
        """
        if arm not in self._counted:
            seen: set[Hashable] = set()
            self._counted[arm] = []
            runs = {seed: run for seed in self.seeds if (run := self.endings[arm, seed].run).model}
            lasts = {seed: self._last_results(run) for seed, run in runs.items()}
            sharing = Counter(lasts.values())
            for seed, run in runs.items():
                marks: set[Hashable] = {run.weights or run.model}
                # Runs that end differently differ, so most need no look at every checkpoint.
                if sharing[lasts[seed]] > 1:
                    marks.add(self.outline(arm, seed))
                if seen.isdisjoint(marks):
                    self._counted[arm].append(seed)
                seen |= marks
        return self._counted[arm]

    def outline(self, arm: str, seed: int) -> Hashable:
        """A run's results on the panel, but for timings. Two runs' are equal if nothing in them differs."""
        checkpoints = self.endings[arm, seed].run.checkpoints
        return frozenset((step, self._untimed(arm, scores)) for step, scores in checkpoints.items())

    def _last_results(self, run: RunResult) -> Hashable:
        return self._untimed(run.arm, run.checkpoints[max(run.checkpoints)]) if run.checkpoints else None

    def _untimed(self, arm: str, scores: Scores) -> Hashable:
        values = dict.fromkeys(scores.metrics) | dict(finite_values(scores.metrics))
        for name in self.sheet.facts(arm).timed:
            values.pop(name, None)
        return frozenset(values.items()), scores.by_row

    def impossible(self, arm: str, scores: Scores, rows: int | None, step: int) -> Cause | None:
        return why_impossible(None if self.is_format_1 else self.sheet.facts(arm), scores.metrics, rows, step)

    def _seeds_to_average(self, arm: str) -> list[int]:
        """A run that never ended stays in, so that it makes the value unknown."""
        ended = all(isinstance(self.endings[arm, seed].final, Scores) for seed in self.seeds)
        return (ended and self.counted_seeds(arm)) or self.seeds

    def _earlier_ending(self, run: RunResult) -> RunEnd:
        """Its own sheet's rules have judged it. This sheet asks only that its values are possible."""
        who, facts = {"arm": run.arm, "seed": run.seed}, self.sheet.earlier[run.arm].facts
        if run.fault or not run.checkpoints:
            return RunEnd(run, Unknown(because("no_scores", owner=run.arm)))
        for step, scores in run.checkpoints.items():
            if cause := why_impossible(facts, scores.metrics, self.results.rows, step):
                unknown = Unknown(because("bad_checkpoint", **who, step=step, because=cause))
                return RunEnd(run._replace(checkpoints={}), unknown)
        return RunEnd(run, run.checkpoints[max(run.checkpoints)])

    def _ending(self, run: RunResult) -> RunEnd:
        if run.arm in self.sheet.earlier:
            return self._earlier_ending(run)
        last_step = self.sheet.arm(run.arm).last_step
        who = {"arm": run.arm, "seed": run.seed}
        fault = because("trainer_fault", **who, said=run.fault) if run.fault else None
        for step in sorted(run.checkpoints):
            scores = run.checkpoints[step]
            if not fault and (cause := self.impossible(run.arm, scores, self.results.rows, step)):
                fault = because("bad_checkpoint", **who, step=step, because=cause)
            if not self.sheet.stops:
                continue
            # Whatever a worker reported past a stop is not evidence: the run should have ended there.
            pairings = Pairings(scores.pairings, self.results.pairings.reader)
            if rule := stop_rule(
                self.sheet, run.arm, step, run.checkpoints, self.results.baselines, run.seed, pairings
            ):
                stop = because("stop_rule", **who, rule=rule, step=step)
                return RunEnd(run, Unknown(stop, stopped=True), stop, fault)
        if last_step in run.checkpoints:
            return RunEnd(run, run.checkpoints[last_step], fault=fault)
        if run.halted:
            return RunEnd(run, Unknown(because("owner_stopped", **who), stopped=True), fault=fault)
        return RunEnd(run, Unknown(because("unfinished", **who, step=last_step)), fault=fault)
