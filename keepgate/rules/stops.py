"""Stop rules: the worker applies them with the same function that the service and the verifier use."""

from collections.abc import Mapping

from keepgate.rules.evaluate import Evaluator, Unknown
from keepgate.rules.reasons import because
from keepgate.rules.results import Pairings, Scores
from keepgate.sheet.model import Sheet
from keepgate.sheet.reads import START


def stop_rule(
    sheet: Sheet,
    arm: str,
    step: int,
    checkpoints: Mapping[int, Scores],
    baselines: Mapping[str, Scores],
    seed: int = 0,
    pairings: Pairings | None = None,
) -> str | None:
    """The name of the stop rule that ends this arm's run at `step`, if one does. An unknown one does not."""
    if not sheet.stops_at(arm, step):
        return None

    def lookup(_arm: str, owner: str, at: int | None) -> list[Scores | Unknown]:
        at = 0 if owner == START else step if at is None else at
        found = (
            baselines.get(owner) if owner not in ("", START) else checkpoints.get(at) if at <= step else None
        )
        return [found or Unknown(because("no_scores", owner=owner or arm))]

    evaluator = Evaluator(sheet.names, (seed,), lookup, pairings or Pairings(checkpoints[step].pairings))
    for name, rule in sheet.rules("stops", arm).items():
        if evaluator.value(rule, arm, seed) is True:
            return name
    return None
