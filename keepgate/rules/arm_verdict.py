"""One arm's verdict: the steps that the manual lists, of which the first that applies decides."""

from collections.abc import Collection
from typing import Any, NamedTuple

from keepgate.numbers import magnitude, shown
from keepgate.rules.differences import figures
from keepgate.rules.evaluate import Evaluator, Unknown, first_unknown
from keepgate.rules.possible import why_impossible
from keepgate.rules.reasons import Basis, Cause, because
from keepgate.rules.trial import Trial
from keepgate.sheet.beats import tests_in
from keepgate.sheet.parts import ON_SLICE, Outcome, RuleGroup, Section, Verdict
from keepgate.sheet.proxies import bars_on_model, reads_proxies
from keepgate.sheet.syntax import BEATS, COMPARISONS, Node


class Step(NamedTuple):
    verdict: Verdict
    cause: Cause


def panel_steps(trial: Trial) -> dict[str, Step | None]:
    """What the panel decides for each judged arm; None for one that would KEEP."""
    faults = {arm: fault for arm in trial.sheet.arms if (fault := fault_of(trial, arm))}
    return {arm: _on_panel(trial, arm, faults) for arm in trial.sheet.judged_arms}


def fault_of(trial: Trial, arm: str) -> Cause | None:
    """Why this arm's numbers cannot be trusted. An impossible value counts as a failed check."""
    for ending in trial.endings[arm]:
        if ending.fault:
            return ending.fault
    failed = _false(trial, "checks", arm)
    return failed and because("of_arm", arm=arm, because=failed)


def _on_panel(trial: Trial, arm: str, faults: dict[str, Cause]) -> Step | None:
    sheet = trial.sheet
    endings = trial.endings[arm]
    deciding: tuple[RuleGroup, ...] = ("bars", *ON_SLICE) if sheet.bars else ("outcomes",)
    others = sorted(sheet.arms_read(arm, "checks", "power", *deciding) - {arm})

    for other in (arm, *others):
        if other in faults:
            return Step("blocked", faults[other])

    for ending in endings:
        if ending.stop:
            return Step("diagnostic_stop", ending.stop)

    if weak := _false(trial, "power", arm):
        return Step("inconclusive", weak)

    # Format 1 let an unknown check pass on an arm that was only read.
    checked = [] if trial.is_format_1 else others
    guards = [ruling for each in (arm, *checked) for ruling in trial.rulings("checks", each)]
    unsound = {ruling.seed for ruling in guards + trial.rulings("power", arm) if ruling.value is not True}
    if missed := _false(trial, "bars", arm, unsound):
        return Step("negative", missed)

    # A run that never ended gave no final model, even if no rule happens to need its numbers.
    unknowns = _unknowns(trial, arm, "checks", "power", "bars") + _unchecked(trial, checked, "checks")
    if unknown := first_unknown(
        [*unknowns, *(end.final for end in endings if isinstance(end.final, Unknown))]
    ):
        return _undecided(unknown)

    if sheet.deterministic and (differing := _differing(trial, arm)):
        return Step("blocked", differing)
    if not sheet.bars:
        return _measured(trial, arm)
    if doubt := _too_few_models(trial, arm):
        return doubt
    if reads_proxies(sheet, arm) and not bars_on_model(sheet, arm):
        return Step("inconclusive", because("proxies_alone"))
    return None


def _undecided(unknown: Unknown) -> Step:
    return Step("diagnostic_stop" if unknown.stopped else "blocked", unknown.cause)


def _differing(trial: Trial, arm: str) -> Cause | None:
    first, *others = (ending.run for ending in trial.endings[arm])
    outline = trial.endings.outline(first)
    other = next((run for run in others if trial.endings.outline(run) != outline), None)
    return None if other is None else because("not_deterministic", seed=first.seed, other=other.seed)


def seed_count(trial: Trial, arm: str) -> int:
    """How many seeds a KEEP of this arm would rest on."""
    if trial.is_format_1:
        return len(trial.seeds)
    return sum(trial.endings.counted(arm))


def _too_few_models(trial: Trial, arm: str) -> Step | None:
    sheet, runs = trial.sheet, [ending.run for ending in trial.endings[arm]]
    if trial.is_format_1:
        return (
            Step("inconclusive", because("same_models"))
            if len({r.model for r in runs} - {None}) < 2
            else None
        )
    no_model = next((because("no_model", arm=arm, seed=run.seed) for run in runs if not run.model), None)
    if seed_count(trial, arm) < 2:
        weights = {run.weights or run.model for run in runs if run.model}
        code = "one_seed" if sheet.deterministic else "same_results" if len(weights) > 1 else "same_models"
        return Step("inconclusive", no_model or because(code))
    # Leaving the worse runs without a model must not lift a mean over its bar.
    if no_model and (missed := _false(Trial(sheet, trial.results, count_every_seed=True), "bars", arm)):
        return Step("inconclusive", because("only_with_models", because=missed))
    for each in (arm, *sorted(sheet.arms_read(arm, *ON_SLICE))) if sheet.fresh else ():
        for ending in trial.endings[each]:
            if isinstance(ending.final, Unknown):
                return _undecided(ending.final)
            if not ending.run.model:
                return Step("blocked", because("no_model", arm=each, seed=ending.run.seed))
    return None


def _measured(trial: Trial, arm: str) -> Step:
    """With no bars the outcome decides, so it must be known that no earlier one holds."""
    outcome, unknown = first_outcome(trial, arm)
    if unknown:
        return _undecided(unknown)
    if not outcome:
        return Step("measured", because("no_outcome"))
    return Step(outcome.verdict or "measured", because("outcome", label=outcome.label))


def first_outcome(trial: Trial, arm: str) -> tuple[Outcome | None, Unknown | None]:
    """The first outcome that holds on every seed, and why one before it is unknown, if one is."""
    unknown = None
    for outcome, rule in trial.sheet.outcome_rules:
        if rule is None:
            return None if unknown else outcome, unknown
        values = trial.evaluator("outcomes").values(rule, arm)
        if all(value is True for value in values):
            return outcome, unknown
        if not unknown and not any(value is False for value in values) and (found := first_unknown(values)):
            unknown = _unknown_rule("outcomes", outcome.label, trial.seeds[values.index(found)], found)
    return None, unknown


def may_have_outcome(trial: Trial, arm: str) -> bool:
    """Not if it fails a power rule, or if the outcomes read an arm whose numbers cannot be trusted."""
    others = trial.sheet.arms_read(arm, "outcomes") & trial.sheet.arms.keys() - {arm}
    return not (_false(trial, "power", arm) or any(fault_of(trial, other) for other in others))


def on_slice(trial: Trial, arm: str, basis: Basis) -> Step:
    """The last step, for an arm that the panel has not decided."""
    sheet, seeds = trial.sheet, seed_count(trial, arm)
    if not sheet.fresh:
        return Step("KEEP", because("bars_hold", seeds=seeds, basis=basis))
    others = [] if trial.is_format_1 else sorted(sheet.arms_read(arm, *ON_SLICE) - {arm})
    for each in (arm, *others):
        facts, rows, last_step = (
            trial.endings.facts(each),
            trial.results.fresh_rows,
            sheet.arm(each).last_step,
        )
        for run in (ending.run for ending in trial.endings[each]):
            if run.fresh and (cause := why_impossible(facts, run.fresh.metrics, rows, last_step)):
                return Step("blocked", because("bad_slice_score", arm=each, seed=run.seed, because=cause))
        if failed := _false(trial, "fresh_checks", each):
            return Step("blocked", because("of_arm", arm=each, because=failed))
    if unknowns := _unknowns(trial, arm, "fresh_checks") + _unchecked(trial, others, "fresh_checks"):
        return Step("blocked", unknowns[0].cause)
    if missed := _false(trial, "fresh", arm):
        return Step("negative", missed)
    if unknowns := _unknowns(trial, arm, "fresh"):
        return Step("blocked", unknowns[0].cause)
    if any(ending.run.fresh is None for ending in trial.endings[arm]):
        return Step("blocked", because("not_on_slice"))
    evaluator, seed = trial.evaluator("fresh"), trial.seeds[0]
    if passed := [
        test for test in tests_in(sheet, arm, "fresh").nodes if evaluator.value(test, arm, seed) is True
    ]:
        claims = [_lead(trial, "fresh", test, arm, seed) for test in passed]
        return Step("KEEP", because("tests_pass", claims=claims, seeds=seeds, basis=basis))
    return Step("KEEP", because("fresh_rules_hold", seeds=seeds, basis=basis))


def _false(trial: Trial, section: Section, arm: str, ignored: Collection[int] = ()) -> Cause | None:
    for ruling in trial.rulings(section, arm):
        if ruling.value is False and ruling.seed not in ignored:
            cause = because("rule_false", section=section, rule=ruling.name, seed=ruling.seed)
            whole = trial.sheet.names.resolved(ruling.rule)
            rule = _false_part(trial.evaluator(section), whole, arm, ruling.seed)
            if rule.op == BEATS:
                lead = _lead(trial, section, rule, arm, ruling.seed)
                return because("test_false", section=section, rule=ruling.name, lead=lead)
            if rule.op in COMPARISONS:
                left, right = (trial.evaluator(section).value(side, arm, ruling.seed) for side in rule.args)
                assert not isinstance(left, Unknown) and not isinstance(right, Unknown)
                sides = {"left": shown(left), "right": shown(right), "apart": shown(magnitude(left - right))}
                cause["figures"] = {"comparison": rule.op, **sides} | (
                    {} if rule is whole else {"part": rule.text}
                )
            return cause
    return None


def _false_part(evaluator: Evaluator, rule: Node, arm: str, seed: int) -> Node:
    """Of a false rule: the first of the parts that it joins with `and` that is false."""
    while rule.op == "and":
        part = next(side for side in rule.args if evaluator.value(side, arm, seed) is False)
        rule = evaluator.names.resolved(part)
    return rule


def _lead(trial: Trial, section: Section, test: Node, arm: str, seed: int) -> dict[str, Any]:
    """What a `beats` that is true or false compared, and what it found."""
    lead, margin = (
        trial.differences(section).lead(test, arm),
        trial.evaluator(section).value(test.args[0], arm, seed),
    )
    assert not isinstance(lead, Unknown) and not isinstance(margin, Unknown)
    metric = str(trial.sheet.names.tested(test).of(""))
    compared = {"against": trial.sheet.other(arm, test.owner), "metric": metric, "margin": shown(margin)}
    return compared | figures(lead.estimate, lead)


def _unknown_rule(section: RuleGroup, name: str, seed: int, unknown: Unknown) -> Unknown:
    cause = because("rule_unknown", section=section, rule=name, seed=seed, because=unknown.cause)
    return Unknown(cause, unknown.stopped)


def _unknowns(trial: Trial, arm: str, *sections: Section) -> list[Unknown]:
    return [
        _unknown_rule(section, ruling.name, ruling.seed, ruling.value)
        for section in sections
        for ruling in trial.rulings(section, arm)
        if isinstance(ruling.value, Unknown)
    ]


def _unchecked(trial: Trial, others: list[str], section: Section) -> list[Unknown]:
    """The unknown checks of the arms that an arm's rules read."""
    return [
        Unknown(because("in_arm", arm=other, because=unknown.cause), unknown.stopped)
        for other in others
        for unknown in _unknowns(trial, other, section)
    ]
