"""Why an arm got its verdict. The ledger holds a code and values, so these words are free to change."""

from collections.abc import Mapping
from typing import Any, Literal

from keepgate.numbers import spelled, with_interval
from keepgate.sheet.parts import SINGULAR
from keepgate.wording import printable

Cause = dict[str, Any]
"""A `code` and its values. The value `because` is a further cause."""

Basis = Literal["panel", "fresh", "practice"]
BASIS_WORDS = {"panel": "the development panel", "fresh": "a fresh slice", "practice": "the practice slice"}

_RUN = "{arm} on seed {seed}"
WORDS = {
    # Why a value is unknown.
    "divides_by_zero": "it divides by zero",
    "negative_root": "it takes the root of a negative number",
    "too_large": "a value in it is too large to work out",
    "not_reported": "{value} was not reported",
    "value_not_finite": "{value} is not finite",
    "no_hits": "{value} lacks the hits of both sides on the same rows",
    "no_rows": "{value} lacks the results by row of one side",
    "rows_disagree": "the results by row do not add up to the scores that {value} compares",
    "one_unit": "{value} has fewer than two documents or groups to go on",
    "test_needs_seeds": "{value} needs two or more seeds",
    "not_compared": "the comparison with {value} by row is not on record",
    "no_scores": "there are no scores for {owner}",
    "no_step": _RUN + " has no step {step:,}",
    "baseline_not_on_slice": "{owner} was not scored on the slice",
    "run_not_on_slice": _RUN + " was not scored on the slice",
    # How a run ended.
    "stop_rule": "stop rule {rule} ended " + _RUN + " at step {step:,}",
    "owner_stopped": "the owner stopped " + _RUN,
    "unfinished": _RUN + " did not reach step {step:,}",
    "trainer_fault": "the trainer reported a fault in " + _RUN + " ({said})",
    "bad_checkpoint": "{because} at step {step:,} of " + _RUN,
    "bad_slice_score": "{because} on the slice for " + _RUN,
    "below_range": "{metric} is {value}, below its least value of {bound},",
    "above_range": "{metric} is {value}, above its greatest value of {bound},",
    "out_of_order": "{metric} is above {other}, which it can never be,",
    # What the rules came to.
    "rule_false": "{section} {rule}{figures} is false on seed {seed}",
    "test_false": "{section} {rule} is false: {lead}",
    "rule_unknown": "{section} {rule} is unknown on seed {seed}, as {because}",
    "of_arm": "{because} of {arm}",
    "in_arm": "in {arm}, {because}",
    "same_models": "every bar holds, but the seeds gave fewer than two different models",
    "same_results": "every bar holds, but the seeds gave the same results, and so count as one",
    "no_model": _RUN + " stored no model",
    "only_with_models": "every bar holds on the seeds that stored a model, but with the others {because}",
    "one_seed": "every bar holds, but one seed cannot show that the results repeat",
    "not_deterministic": "the sheet is deterministic, but seeds {seed} and {other} gave different results",
    "proxies_alone": "every bar holds, but on float scores alone",
    "not_on_slice": "its models were not scored on the slice",
    "outcome": "its outcome is {label}",
    "outcome_instead": "its outcome is {label}, and {because}",
    "no_outcome": "no outcome holds on every seed",
    "bars_hold": "every bar holds on {seeds} seeds, resting on {basis}",
    "fresh_rules_hold": "every bar and fresh rule holds on {seeds} seeds, resting on {basis}",
    "tests_pass": "it {claims} on {seeds} seeds, resting on {basis}",
}


def because(code: str, **values: Any) -> Cause:
    return {"code": code, **values}


def worded(cause: Cause) -> str:
    """A cause that this release does not know is shown as it was recorded."""
    try:
        words = {key: _PART_WORDS.get(key, lambda same: same)(value) for key, value in cause.items()}
        return printable(WORDS[cause["code"]].format_map({"figures": ""} | words))
    except (LookupError, TypeError, ValueError, AttributeError):
        return printable(str(cause))


def _figures(figures: dict[str, Any]) -> str:
    left, right = spelled(figures["left"]), spelled(figures["right"])
    # Rounded for display, two different sides may look alike.
    apart = f", by {spelled(figures['apart'])}" if left == right and figures["apart"] else ""
    part = f"{figures['part']}: " if "part" in figures else ""
    return f" ({part}{left} {figures['comparison']} {right}{apart})"


def _claim(test: Mapping[str, Any]) -> str:
    other, metric, margin = f"`{test['against']}`", test["metric"], test["margin"]
    if margin < 0:
        within = f"is no more than {spelled(-margin)} worse than {other} on {metric}"
        return f"{within}, with a lead of {with_interval(test)},"
    beyond = f", more than the margin of {spelled(margin)}," if margin else ""
    return f"beats {other} on {metric} by {with_interval(test)}{beyond}"


def _shortfall(test: Mapping[str, Any]) -> str:
    lead = f"its lead over `{test['against']}` on {test['metric']} is {with_interval(test)}"
    return f"{lead}, which is not clearly above {spelled(test['margin'])}"


def _number(value: Any) -> Any:
    return value if isinstance(value, str) else spelled(value)


_PART_WORDS: dict[str, Any] = {
    "because": worded,
    "section": SINGULAR.__getitem__,
    "basis": BASIS_WORDS.__getitem__,
    "figures": _figures,
    "lead": _shortfall,
    "claims": lambda tests: " and ".join(map(_claim, tests)),
    "value": _number,
    "bound": _number,
}
