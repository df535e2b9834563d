"""A sheet's verdict, from those of its arms, and the form in which the ledger holds it."""

from collections.abc import Mapping
from typing import Any

from msgspec import field
from msgspec.structs import replace

from keepgate.rules.arm_verdict import Step, fault_of, first_outcome, may_have_outcome, on_slice, panel_steps
from keepgate.rules.effects import Effect, effects_of
from keepgate.rules.evaluate import Unknown
from keepgate.rules.reasons import Basis, Cause, because, worded
from keepgate.rules.results import Results
from keepgate.rules.standing import Background, Caveat, Standing, Tries, caveats_of
from keepgate.rules.trial import Trial
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import ON_SLICE, VERDICTS, Verdict
from keepgate.structs import Struct, as_json
from keepgate.wording import verdict_words


class ArmVerdict(Struct):
    verdict: Verdict
    outcome: str | None
    cause: Cause | None = None
    """A code and its values. A verdict of format 1 has only the words."""
    stored_reason: str = field(default="", name="reason")
    standing: Standing | None = None
    caveats: list[Caveat] = []
    effects: list[Effect] = []

    @property
    def reason(self) -> str:
        return worded(self.cause) if self.cause else self.stored_reason


class Decision(Struct, kw_only=True):
    verdict: Verdict
    outcome: str | None = None
    """The first of the sheet's labels that some arm has."""
    stored_reason: str = field(default="", name="reason")
    deciding_arm: str | None = None
    """The arm whose verdict and reason the sheet takes."""
    stopped_by_owner: int = 0
    """How many runs the owner stopped."""
    faulty_controls: list[str] = []
    """Those whose numbers cannot be trusted, whether or not a rule reads them."""
    rehearsal: bool
    basis: Basis
    arms_judged: int
    arms_kept: int
    arms: dict[str, ArmVerdict]
    standing: Standing | None = None
    """The best of any arm, for a KEEP."""
    caveats: list[Caveat] = []
    """Why the deciding arm's KEEP is provisional."""
    tries: Tries | None = None
    data_supplied_by: list[str] = []
    """Who added the data, and so could have put a slice's answers into their code."""
    effects: list[Effect] = []

    @property
    def words(self) -> str:
        return verdict_words(self.verdict, self.standing, self.rehearsal)

    @property
    def reason(self) -> str:
        if (arm := self.deciding_arm) is None or arm not in self.arms:
            return self.stored_reason
        alike = sum(
            (each.verdict, each.standing) == (self.verdict, self.standing) for each in self.arms.values()
        )
        share = f"on {alike} of {len(self.arms)} {'arm' if len(self.arms) == 1 else 'arms'}"
        label = (
            f" The label {self.outcome} rests on the panel." if self.outcome and self.basis != "panel" else ""
        )
        runs = f"{self.stopped_by_owner:,} {'run was' if self.stopped_by_owner == 1 else 'runs were'}"
        stopped = f" {runs} stopped by the owner." if self.stopped_by_owner else ""
        return f"{self.words} {share}; for {arm}, {self.arms[arm].reason}.{label}{stopped}"


def with_words(decision: Decision) -> dict[str, Any]:
    """A decision as JSON for people: each reason is put into words."""
    data: dict[str, Any] = as_json(decision) | {"reason": decision.reason}
    for name, arm in decision.arms.items():
        data["arms"][name]["reason"] = arm.reason
    return data


def without_words(decision: Mapping[str, Any]) -> dict[str, Any]:
    """A decision as the ledger holds it: codes and values, from which the words are made again."""
    arms = {name: _as_codes(arm, "effects") for name, arm in decision["arms"].items()}
    return _as_codes(decision) | {"arms": arms}


def _as_codes(verdict: Mapping[str, Any], *repeated: str) -> dict[str, Any]:
    codes = dict(verdict)
    for key in ("reason", *repeated):
        codes.pop(key, None)
    if codes.get("caveats"):
        codes["caveats"] = [
            {key: one[key] for key in ("code", "sheets") if key in one} for one in codes["caveats"]
        ]
    return codes


def disagreement(said: Mapping[str, Any], decision: Decision) -> str | None:
    """The first key of a recorded verdict that differs. Its words, and keys that it lacks, are skipped."""
    if said["arms"].keys() != decision.arms.keys():
        return "arms"
    worked_out = without_words(as_json(decision))
    if said == worked_out:
        return None
    recorded = without_words(said)
    return next((key for key in recorded if not _agrees(recorded[key], worked_out.get(key))), None)


def _agrees(said: Any, worked_out: Any) -> bool:
    if said == worked_out:
        return True
    if isinstance(said, dict) and isinstance(worked_out, dict):
        return all(key in worked_out and _agrees(said[key], worked_out[key]) for key in said)
    if isinstance(said, list) and isinstance(worked_out, list):
        return len(said) == len(worked_out) and all(map(_agrees, said, worked_out))
    return False


def decide(sheet: Sheet, results: Results, background: Background | None = None) -> Decision:
    trial = Trial(sheet, results)
    return with_standing(sheet, decide_trial(trial, panel_steps(trial)), background or Background())


def with_standing[Judged: Decision](sheet: Sheet, decision: Judged, background: Background) -> Judged:
    """The decision with each KEEP's standing, and the tries, in the light of what came before it."""
    arms = dict(decision.arms)
    for name, arm in arms.items():
        if arm.verdict == "KEEP":
            caveats = caveats_of(sheet, name, background)
            arms[name] = replace(arm, standing="provisional" if caveats else "confirmed", caveats=caveats)
    changed: dict[str, Any] = {"arms": arms, "tries": background.tries.plus(own_tries(decision))}
    changed["data_supplied_by"] = list(background.data_supplied_by)
    if kept := [name for name in arms if arms[name].standing]:
        best = min(kept, key=lambda name: (len(arms[name].caveats), -_lead(arms[name])))
        changed |= {"standing": arms[best].standing, "caveats": arms[best].caveats}
        # A verdict of format 1 names no arm, and keeps its words.
        changed["deciding_arm"] = decision.deciding_arm and best
    return replace(decision, **changed)


def own_tries(decision: Decision) -> Tries:
    return Tries(sheets=1, arms=decision.arms_judged, slices=int(decision.basis == "fresh"))


def _lead(arm: ArmVerdict) -> float:
    """Over the strongest of its controls."""
    signs = {"higher": 1, "lower": -1, None: 0}
    return min((signs[effect.better] * effect.estimate for effect in arm.effects), default=0)


def runs_to_confirm(sheet: Sheet, results: Results) -> list[tuple[str, int]]:
    """The runs whose models must be scored on the fresh slice. With none, the slice stays sealed."""
    if not sheet.fresh:
        return []
    trial = Trial(sheet, results)
    arms: set[str] = set()
    for arm, step in panel_steps(trial).items():
        if step is None:
            arms |= {arm} | sheet.arms_read(arm, *ON_SLICE)
    ended = (end for arm, ends in trial.endings.by_arm.items() if arm in arms for end in ends)
    return [(end.run.arm, end.run.seed) for end in ended if not isinstance(end.final, Unknown)]


def decide_trial(trial: Trial, steps: dict[str, Step | None]) -> Decision:
    """The decision on the results alone. `with_standing` adds what depends on earlier sheets."""
    sheet = trial.sheet
    basis: Basis = "panel"
    if sheet.fresh and None in steps.values():
        basis = "practice" if sheet.rehearsal else "fresh"
    effects: dict[str, list[Effect]] = {arm: [] for arm in steps}
    for effect in () if trial.is_format_1 else effects_of(trial, basis):
        effects[effect.arm].append(effect)
    arms = {arm: _arm_verdict(trial, arm, step, basis, effects[arm]) for arm, step in steps.items()}
    labels = {arm.outcome for arm in arms.values()}
    label = next((outcome.label for outcome in sheet.outcomes if outcome.label in labels), None)
    # With no bars the sheet's label decides, unless some arm could not be measured.
    sound = not sheet.bars and all(
        step and step.cause["code"] in ("outcome", "no_outcome") for step in steps.values()
    )
    candidates = [arm for arm in arms if not sound or arms[arm].outcome == label]
    first = min(candidates, key=lambda arm: VERDICTS.index(arms[arm].verdict))
    return Decision(
        verdict=arms[first].verdict,
        outcome=label,
        deciding_arm=first,
        stopped_by_owner=sum(end.run.halted for ends in trial.endings.by_arm.values() for end in ends),
        faulty_controls=[arm for arm in sheet.arms if arm not in steps and fault_of(trial, arm)],
        rehearsal=sheet.rehearsal,
        basis=basis,
        arms_judged=len(arms),
        arms_kept=sum(arm.verdict == "KEEP" for arm in arms.values()),
        arms=arms,
        effects=[effect for own in effects.values() for effect in own],
    )


def _arm_verdict(
    trial: Trial, arm: str, on_panel: Step | None, basis: Basis, effects: list[Effect]
) -> ArmVerdict:
    verdict, cause = on_panel or on_slice(trial, arm, basis)
    outcome, _ = first_outcome(trial, arm)
    if outcome and not trial.is_format_1 and (verdict == "blocked" or not may_have_outcome(trial, arm)):
        outcome = None
    if outcome and outcome.verdict and on_panel and trial.sheet.bars and verdict == "negative":
        verdict, cause = outcome.verdict, because("outcome_instead", label=outcome.label, because=cause)
    return ArmVerdict(
        verdict=verdict, outcome=outcome.label if outcome else None, cause=cause, effects=effects
    )
