"""Stop rules: the worker applies them with the same function that the service and the verifier use."""

from collections.abc import Mapping

from keepgate.rules.evaluate import Evaluator, Unknown
from keepgate.rules.reads import START
from keepgate.rules.results import Scores
from keepgate.sheet.model import Sheet


def stop_rule(
    sheet: Sheet, arm: str, step: int, checkpoints: Mapping[int, Scores], baselines: Mapping[str, Scores]
) -> str | None:
    """The name of the stop rule that ends this arm's run at `step`, if one does. An unknown one does not."""
    if not sheet.stops or step not in sheet.checkpoints or step >= sheet.arm(arm).last_step:
        return None
    visible = {**baselines, START: checkpoints.get(0), "": checkpoints.get(step)}
    evaluator = Evaluator(
        sheet.names, (), lambda _arm, _seed, owner: visible.get(owner) or Unknown("missing")
    )
    for name, rule in sheet.rules("stops", arm).items():
        if evaluator.value(rule, arm, 0) is True:
            return name
    return None
