"""What each name in a rule may stand for, and which sections may read it."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from keepgate.sheet.facts import DatasetTerms, TrainerFacts
from keepgate.sheet.parts import ON_SLICE
from keepgate.sheet.reads import ROWS, SEED, START, Read, main_metrics
from keepgate.sheet.syntax import OVER_SEEDS, PAIRED, quoted, reference
from keepgate.wording import brief, listed, nearest

Complaint = tuple[str, str]
"""What is wrong, and what to do about it."""

_THROUGH = "; it may come in through `noise` or `let`"
_SAME_ROWS = ("both sides have the same `rows` in a subset", "compare a metric that has results by row")


@dataclass(frozen=True)
class Scope:
    arms: Mapping[str, TrainerFacts | None]
    """Every name that stands for an arm. None is for one whose trainer was refused."""
    terms: DatasetTerms
    earlier: Mapping[str, TrainerFacts | None] = field(default_factory=dict)
    """The controls that are arms of earlier sheets. None is for one whose sheet is not at hand."""

    @cached_property
    def owners(self) -> set[str]:
        return {*self._runs, *self.terms.baselines}

    @cached_property
    def _runs(self) -> Mapping[str, TrainerFacts | None]:
        return {**self.arms, **self.earlier}

    @cached_property
    def metrics(self) -> set[str]:
        return {metric for facts in self.trainers(self.arms).values() for metric in facts.metrics}

    @cached_property
    def mains(self) -> dict[str, str]:
        return main_metrics(self.trainers(self.arms).values(), self.terms)

    @cached_property
    def _knows_metrics(self) -> bool:
        return None not in self.arms.values()

    def certain_metrics(self, controls: Iterable[str]) -> set[str]:
        """With no dataset at hand, a lab's code is sure to have only the scores that its baselines have."""
        is_code = any(facts.kind == "lab_code" for facts in self.trainers(self.arms).values())
        if self.terms.subsets is not None or not is_code:
            return self.metrics
        certain = {ROWS}.union(*(self.terms.baselines.get(name, ()) for name in controls))
        return self.metrics - (self.terms.metrics.keys() - certain)

    def trainers(self, arms: Iterable[str]) -> dict[str, TrainerFacts]:
        """The different facts that these arms have, each under one of its arms."""
        return dict({id(facts): (arm, facts) for arm in arms if (facts := self._runs[arm])}.values())

    def unknown(self, read: Read, named: Collection[str]) -> Complaint | None:
        """Why nothing has this name. `named` are the sheet's named values."""
        owner, metric = read.owner, read.metric
        if owner and owner not in self.owners and not (owner == START and metric):
            odd = [arm for arm in self.arms if not arm.isidentifier() and owner in re.split("[.-]", arm)]
            others = [*self._runs, *self.terms.baselines, START]
            advice = f"put backticks round {odd[0]}" if odd else nearest(owner, others)
            return f"`{brief(owner)}` is not an arm or a baseline", advice
        if read.subset and self.terms.subsets is not None and read.subset not in self.terms.subsets:
            return f"the dataset has no subset `{brief(read.subset)}`", nearest(
                read.subset, self.terms.subsets
            )
        known = self._metrics_of(owner)
        if known and (named_so := f"{metric}@{read.step}") in known:
            return f"this would read step {read.step} of `{metric}`", f"put backticks round {named_so}"
        if not metric or known is None or metric in known or (read.subset and metric == ROWS):
            return None
        if read.op in PAIRED and not owner:
            return f"`{brief(metric)}` is not an arm or a baseline", nearest(metric, [*self.owners, *known])
        if not owner and metric in named:
            plain = not read.subset and read.step is None
            return None if plain else (f"`{read}` is not a metric", "put the subset or step in its `let`")
        advice = nearest(metric, sorted(known) if owner else [*sorted(known), *named])
        if not owner and (metric in self.owners or metric == START):
            advice = f"name one of its metrics, as in `{reference(metric, self.terms.main)}`"
        elif odd := [name for name in known if quoted(name) != name and metric in re.split(r"\W", name)]:
            advice = f"put backticks round {brief(min(odd))}"
        return f"unknown name `{brief(reference(owner, metric))}`", advice

    def _metrics_of(self, owner: str) -> Collection[str] | None:
        if owner in self._runs:
            facts = self._runs[owner]
            return facts.metrics if facts else None
        if owner in self.terms.baselines:
            return self.terms.baselines[owner]
        return self.metrics if self._knows_metrics else None

    def unavailable(self, read: Read, section: str, own: Mapping[str, TrainerFacts]) -> Complaint | None:
        """Why a rule of this section cannot read this. `own` are the trainers that it applies to."""
        if section == "stops" and (read.op in OVER_SEEDS or read.owner in self._runs):
            return (
                f"a stop rule cannot read `{read}`",
                f"it sees only its own run and the baselines{_THROUGH}",
            )
        if read.op in (*OVER_SEEDS, SEED):
            return None
        if section in ON_SLICE and read.owner in self.earlier:
            advice = "to score it there, add a control arm with `start: {sheet, arm}` that does not train"
            return f"`{read.owner}` is an earlier sheet's arm, so only its panel scores are at hand", advice
        is_baseline = read.owner not in self._runs and read.owner in self.terms.baselines
        if read.step is not None and (read.owner == START or (is_baseline and read.op == "name")):
            return f"`{read.owner}` has no steps to choose from", f"remove `@{read.step}`"
        if section in ON_SLICE and (read.owner == START or read.step is not None):
            return (
                f"a fresh slice does not give `{read}`",
                f"only the final models are scored on it{_THROUGH}",
            )
        if read.subset and read.metric == ROWS:
            return _SAME_ROWS if read.op in PAIRED else None
        if is_baseline or not read.metric:
            return None
        trainers = own if read.owner in ("", START) else self.trainers([read.owner])
        complaints = (_not_given(read, section, arm, facts) for arm, facts in trainers.items())
        return next(filter(None, complaints), None)

    def unpairable(self, side: Read, own: Mapping[str, TrainerFacts]) -> Complaint | None:
        """Why `wins` and `losses`, which take a 1 for a hit, cannot count this side's rows."""
        is_baseline = side.owner not in self._runs and side.owner in self.terms.baselines
        if is_baseline:
            names = self.terms.baselines[side.owner]
            found = [(self.terms.metrics, self.terms.main if self.terms.main in names else names[0])]
        else:
            trainers = self.trainers([side.owner]) if side.owner in self._runs else own
            found = [(facts.metrics, self._hits_of(facts)) for facts in trainers.values()]
        for metrics, usual in found:
            if (name := side.metric or usual) in metrics and metrics[name].better == "lower":
                message = f"`wins` and `losses` count hits, but a lower `{name}` is better"
                return message, f"test it with `beats(CONTROL, {quoted(name)})`"
        return None

    def _hits_of(self, facts: TrainerFacts) -> str:
        """A command that lacks the dataset's main metric may give plain `hits` for one of its own."""
        is_own = self.terms.main not in facts.metrics and facts.main not in self.terms.metrics
        return facts.main if is_own else self.terms.main

    def untestable(self, theirs: Read, section: str, own: Mapping[str, TrainerFacts]) -> Complaint | None:
        """Why a `beats` in this section cannot test this metric of a control."""
        metric = theirs.metric
        if section == "stops":
            return "a stop rule cannot use `beats`", f"it sees only its own run, and no other seed{_THROUGH}"
        if theirs.owner == START:
            return "`beats` needs an arm or a baseline", "add a control arm that does not train"
        if theirs.subset and metric == ROWS:
            return _SAME_ROWS
        is_arm = theirs.owner in self._runs
        for facts in [*own.values(), *(self.trainers([theirs.owner]).values() if is_arm else ())]:
            if (given := facts.metrics.get(metric)) is None:
                continue
            if facts.kind == "command" and not given.better:
                advice = f"declare it, as in `metrics: {{{metric}: {{better: higher}}}}`"
                return f"`beats` must know which way `{metric}` is better", advice
            by_row = given.by_row and (is_arm or self.terms.metrics.get(metric, given).by_row)
            if facts.kind != "command" and not (by_row and given.better):
                usable = [name for name, one in facts.metrics.items() if one.by_row and name != metric]
                message = (
                    f"`beats` cannot test `{metric}`, which is not given here as a sum or mean over rows"
                )
                return message, f"test {listed(usable)}, and hold `{metric}` to a plain comparison"
        return None


def _not_given(read: Read, section: str, arm: str, facts: TrainerFacts) -> Complaint | None:
    metric = facts.metrics.get(read.metric)
    if metric is None:
        advice = "use it in a bar limited to the arms that do"
        if section in ON_SLICE:
            advice = "read a metric that every arm on the slice has"
        return f"arm {arm} has no `{read.metric}`", advice
    if section in ON_SLICE and metric.measured != "scoring":
        scored = listed(name for name, one in facts.metrics.items() if one.measured == "scoring")
        return f"a fresh slice does not give `{read}`", f"it gives {scored} of the final models{_THROUGH}"
    if metric.measured == "timed" and (section == "stops" or read.owner == START or read.step is not None):
        return f"`{read.metric}` is measured only at the last checkpoint", "read it there"
    # A command says only by what it reports which of its metrics it has by row.
    if (read.subset or read.op in PAIRED) and not metric.by_row and facts.kind != "command":
        by_row = [name for name, one in facts.metrics.items() if one.by_row]
        return f"`{read.metric}` has no results by row", nearest(read.metric, by_row)
    return None
