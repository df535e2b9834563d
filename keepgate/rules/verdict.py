"""The verdict: seven steps for each arm, of which the first that applies decides.

A verdict's reasons go into the ledger and `verify` works them out again, so their wording is part of the
ledger's format: old ledgers would not verify if it changed.
"""

from typing import Literal

from keepgate.numbers import shown, spelled
from keepgate.rules.evaluate import Unknown
from keepgate.rules.results import Results
from keepgate.rules.syntax import COMPARISONS
from keepgate.rules.trial import Ruling, Trial, not_finite
from keepgate.sheet.model import VERDICTS, Frozen, Section, Sheet, Verdict

Basis = Literal["panel", "fresh", "practice"]
BASIS_WORDS = {"panel": "the development panel", "fresh": "a fresh slice", "practice": "the practice slice"}
_SINGULAR = {"checks": "check", "power": "power rule", "bars": "bar", "fresh": "fresh rule"}

_Step = tuple[Verdict, str]


class ArmVerdict(Frozen):
    verdict: Verdict
    outcome: str | None
    reason: str


class Decision(Frozen):
    verdict: Verdict
    reason: str
    rehearsal: bool
    basis: Basis
    arms_judged: int
    arms_kept: int
    arms: dict[str, ArmVerdict]


def decide(sheet: Sheet, results: Results) -> Decision:
    return decide_trial(Trial(sheet, results))


def runs_to_confirm(sheet: Sheet, results: Results) -> list[tuple[str, int]]:
    """The runs whose models must be scored on the fresh slice. With none, the slice stays sealed."""
    if not sheet.fresh:
        return []
    trial = Trial(sheet, results)
    arms: set[str] = set()
    for arm, step in panel_steps(trial).items():
        if step is None:
            arms |= {arm} | sheet.arms_read(arm, "fresh")
    return [
        run for run, end in trial.endings.items() if run[0] in arms and not isinstance(end.final, Unknown)
    ]


def panel_steps(trial: Trial) -> dict[str, _Step | None]:
    """Steps 1 to 6 for each judged arm; None for one that passes them all."""
    faults = {arm: fault for arm in trial.sheet.arms if (fault := _fault(trial, arm))}
    return {arm: _on_panel(trial, arm, faults) for arm in trial.sheet.judged_arms}


def decide_trial(trial: Trial) -> Decision:
    sheet = trial.sheet
    steps = panel_steps(trial)
    basis: Basis = "panel"
    if sheet.fresh and None in steps.values():
        basis = "practice" if sheet.rehearsal else "fresh"
    arms = {}
    for arm, step in steps.items():
        verdict, reason = step or _on_slice(trial, arm, basis)
        arms[arm] = ArmVerdict(verdict=verdict, outcome=_outcome(trial, arm), reason=reason)

    first = min(arms, key=lambda arm: VERDICTS.index(arms[arm].verdict))
    verdict = arms[first].verdict
    alike = sum(arm.verdict == verdict for arm in arms.values())
    share = f"on {alike} of {len(arms)} {'arm' if len(arms) == 1 else 'arms'}"
    mark = " (rehearsal)" if sheet.rehearsal else ""
    return Decision(
        verdict=verdict,
        reason=f"{verdict}{mark} {share}; for {first}, {arms[first].reason}.",
        rehearsal=sheet.rehearsal,
        basis=basis,
        arms_judged=len(arms),
        arms_kept=alike if verdict == "KEEP" else 0,
        arms=arms,
    )


def _fault(trial: Trial, arm: str) -> str | None:
    """Why this arm's numbers cannot be trusted. A value that is not finite counts as a failed check."""
    for seed in trial.seeds:
        if fault := trial.endings[arm, seed].fault:
            return fault
    failed = _false(trial, "checks", arm)
    return f"{failed} of {arm}" if failed else None


def _on_panel(trial: Trial, arm: str, faults: dict[str, str]) -> _Step | None:
    sheet = trial.sheet
    endings = [trial.endings[arm, seed] for seed in trial.seeds]

    if faults:
        for other in (arm, *sorted(sheet.arms_read(arm, "checks", "power", "bars", "fresh"))):
            if other in faults:
                return "blocked", faults[other]

    for ending in endings:
        if ending.stop:
            return "diagnostic_stop", ending.stop

    if weak := _false(trial, "power", arm):
        return "inconclusive", weak

    guards = trial.rulings("checks", arm) + trial.rulings("power", arm)
    unsound = frozenset(ruling.seed for ruling in guards if ruling.value is not True)
    if missed := _false(trial, "bars", arm, unsound):
        return "negative", missed

    # A run that never ended gave no final model, even if no rule happens to need its numbers.
    unknowns = _unknowns(trial, arm, "checks", "power", "bars")
    unknowns += [ending.final for ending in endings if isinstance(ending.final, Unknown)]
    if unknowns:
        unknown = max(unknowns, key=lambda unknown: unknown.stopped)
        return "diagnostic_stop" if unknown.stopped else "blocked", unknown.why

    if len({ending.run.model for ending in endings} - {None}) < 2:
        return "inconclusive", "every bar holds, but the seeds gave fewer than two different models"

    if sheet.reads_floats(arm) and not sheet.export_bars(arm):
        return "inconclusive", "every bar holds, but on float scores alone"
    return None


def _on_slice(trial: Trial, arm: str, basis: Basis) -> _Step:
    for seed in trial.seeds:
        scores = trial.endings[arm, seed].run.fresh
        if trial.sheet.fresh and scores and (metric := not_finite(scores.metrics)):
            return "blocked", f"{metric} is not finite on the slice for seed {seed}"
    if missed := _false(trial, "fresh", arm):
        return "negative", missed
    if unknowns := _unknowns(trial, arm, "fresh"):
        return "blocked", unknowns[0].why
    if trial.sheet.fresh and any(trial.endings[arm, seed].run.fresh is None for seed in trial.seeds):
        return "blocked", "its models were not scored on the slice"
    rules = "bar and fresh rule" if trial.sheet.fresh else "bar"
    return "KEEP", f"every {rules} holds on {len(trial.seeds)} seeds, resting on {BASIS_WORDS[basis]}"


def _false(trial: Trial, section: Section, arm: str, ignored: frozenset[int] = frozenset()) -> str | None:
    for ruling in trial.rulings(section, arm):
        if ruling.value is False and ruling.seed not in ignored:
            figures = _figures(trial, section, arm, ruling)
            return f"{_SINGULAR[section]} {ruling.name}{figures} is false on seed {ruling.seed}"
    return None


def _figures(trial: Trial, section: Section, arm: str, ruling: Ruling) -> str:
    rule = trial.sheet.names.resolved(ruling.rule)
    if rule.op not in COMPARISONS:
        return ""
    sides = (trial.evaluator(section).value(side, arm, ruling.seed) for side in rule.args)
    return " ({})".format(f" {rule.op} ".join(spelled(shown(x)) for x in sides if not isinstance(x, Unknown)))


def _unknowns(trial: Trial, arm: str, *sections: Section) -> list[Unknown]:
    return [
        Unknown(
            f"{_SINGULAR[section]} {ruling.name} is unknown on seed {ruling.seed}, as {ruling.value.why}",
            ruling.value.stopped,
        )
        for section in sections
        for ruling in trial.rulings(section, arm)
        if isinstance(ruling.value, Unknown)
    ]


def _outcome(trial: Trial, arm: str) -> str | None:
    value = trial.evaluator("bars").value
    for label, rule in trial.sheet.outcome_rules:
        if all(value(rule, arm, seed) is True for seed in trial.seeds):
            return label
    return None
