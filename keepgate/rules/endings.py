"""How each of a sheet's runs ended, which of them count, and so what each name in a rule stands for."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any

from msgspec.structs import replace

from keepgate.numbers import Exact
from keepgate.rules.evaluate import Unknown
from keepgate.rules.possible import why_impossible
from keepgate.rules.reasons import Cause, because
from keepgate.rules.results import Pairings, Results, RunResult, Scores, finite_values
from keepgate.rules.stops import stop_rule
from keepgate.sheet.facts import TrainerFacts
from keepgate.sheet.model import Sheet
from keepgate.sheet.reads import START
from keepgate.structs import Struct


class RunEnd(Struct, gc=False):
    run: RunResult
    final: Scores | Unknown
    stop: Cause | None = None
    """What a stop rule did."""
    fault: Cause | None = None

    def at(self, step: int) -> Scores | Unknown:
        run = self.run
        if step in run.checkpoints and not (self.stop and step > self.stop["step"]):
            return run.checkpoints[step]
        if isinstance(self.final, Unknown):
            return self.final
        return Unknown(because("no_step", arm=run.arm, seed=run.seed, step=step))

    @property
    def on_slice(self) -> Scores | Unknown:
        if isinstance(self.final, Unknown):
            return self.final
        return self.run.fresh or Unknown(because("run_not_on_slice", arm=self.run.arm, seed=self.run.seed))


class Endings:
    def __init__(self, sheet: Sheet, results: Results) -> None:
        self.sheet = sheet
        self.results = results
        self.seeds = sorted(results.seeds)
        reported = {(run.arm, run.seed): run for run in results.runs}
        self.by_arm: dict[str, list[RunEnd]] = {}
        """One for each seed."""
        for arm in (*sheet.arms, *sheet.earlier):
            runs = [reported.get((arm, seed)) or RunResult(arm, seed, {}) for seed in self.seeds]
            is_earlier = arm in sheet.earlier
            self.by_arm[arm] = list(map(self._earlier_ending, runs)) if is_earlier else self._end(arm, runs)
        self._counted: dict[str, list[bool]] = {}

    def __getitem__(self, arm: str) -> list[RunEnd]:
        return self.by_arm[arm]

    def scores(self, on_slice: bool, arm: str, owner: str, step: int | None) -> list[Scores | Unknown]:
        """What `owner` stands for on each seed, in a rule of this arm; "" is the arm itself."""
        if owner in self.sheet.baselines:
            baselines = self.results.fresh_baselines if on_slice else self.results.baselines
            code = "baseline_not_on_slice" if on_slice else "no_scores"
            return [baselines.get(owner) or Unknown(because(code, owner=owner))] * len(self.seeds)
        if owner == START:
            owner, step = "", 0
        endings = self.by_arm[self.sheet.other(arm, owner) or arm]
        if step is not None:
            return [ending.at(step) for ending in endings]
        return [ending.on_slice if on_slice else ending.final for ending in endings]

    def counted(self, arm: str) -> list[bool]:
        """Whether each seed counts: runs with the same weights, or the same results, are one.

        A run with no model is not counted. In a deterministic sheet, all others are.
        """
        if self.sheet.deterministic:
            return [bool(ending.run.model) for ending in self.by_arm[arm]]
        if arm not in self._counted:
            seen: set[Hashable] = set()
            runs, timed = [ending.run for ending in self.by_arm[arm]], self.sheet.facts(arm).timed
            lasts = [_last_total(run, timed) for run in runs]
            sharing, counts = Counter(lasts), self._counted.setdefault(arm, [])
            for run, last in zip(runs, lasts, strict=True):
                marks: set[Hashable] = {run.weights or run.model} if run.model else set()
                # Runs that end differently differ, so most need no look at every checkpoint.
                if marks and sharing[last] > 1:
                    marks.add(self.outline(run))
                counts.append(bool(marks) and seen.isdisjoint(marks))
                seen |= marks
        return self._counted[arm]

    def outline(self, run: RunResult) -> Hashable:
        """A run's results on the panel, but for timings. Two runs' are equal if nothing in them differs."""
        timed = self.sheet.facts(run.arm).timed
        return frozenset((step, _untimed(scores, timed)) for step, scores in run.checkpoints.items())

    def facts(self, arm: str) -> TrainerFacts | None:
        """Those that the arm's scores are held to."""
        return None if self.results.format == 1 else self.sheet.facts(arm)

    def to_average(self, arm: str, by_seed: Sequence[Any]) -> Sequence[Any]:
        """A run that never ended stays in, so that it makes the value unknown."""
        ended = all(isinstance(ending.final, Scores) for ending in self.by_arm[arm])
        return (ended and list(compress(by_seed, self.counted(arm)))) or by_seed

    def _earlier_ending(self, run: RunResult) -> RunEnd:
        """Its own sheet's rules have judged it. This sheet asks only that its values are possible."""
        who, facts = {"arm": run.arm, "seed": run.seed}, self.sheet.earlier[run.arm].facts
        if run.fault or not run.checkpoints:
            return RunEnd(run, Unknown(because("no_scores", owner=run.arm)))
        for step, scores in run.checkpoints.items():
            if cause := why_impossible(facts, scores.metrics, self.results.rows, step):
                unknown = Unknown(because("bad_checkpoint", **who, step=step, because=cause))
                return RunEnd(replace(run, checkpoints={}), unknown)
        return RunEnd(run, run.checkpoints[max(run.checkpoints)])

    def _end(self, arm: str, runs: list[RunResult]) -> list[RunEnd]:
        facts, last_step = self.facts(arm), self.sheet.arm(arm).last_step
        return [self._ending(run, facts, last_step) for run in runs]

    def _ending(self, run: RunResult, facts: TrainerFacts | None, last_step: int) -> RunEnd:
        who, rows, has_stops = {"arm": run.arm, "seed": run.seed}, self.results.rows, self.sheet.stops
        fault = because("trainer_fault", **who, said=run.fault) if run.fault else None
        for step in sorted(run.checkpoints):
            scores = run.checkpoints[step]
            if not fault and (cause := why_impossible(facts, scores.metrics, rows, step)):
                fault = because("bad_checkpoint", **who, step=step, because=cause)
            if not has_stops:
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


def _last_total(run: RunResult, timed: frozenset[str]) -> Exact:
    """The sum of a run's last scores, but for timings."""
    values = finite_values(run.checkpoints[max(run.checkpoints)].metrics) if run.checkpoints else {}
    return sum(values.values()) - sum([values.get(name, 0) for name in timed])


def _untimed(scores: Scores, timed: frozenset[str]) -> Hashable:
    values = dict.fromkeys(scores.metrics) | dict(finite_values(scores.metrics))
    for name in timed:
        values.pop(name, None)
    return frozenset(values.items()), scores.by_row
