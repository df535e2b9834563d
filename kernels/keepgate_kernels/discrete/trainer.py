"""`trainer: discrete`."""

from collections.abc import Mapping, Sequence
from typing import Any

from keepgate_kernels.declaration import COUNTER, HITS, Trainer
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.model_facts import facts_with

BATCHES = COUNTER | {"max": "steps"}
OF_THE_TABLE = {"measured": "training", "role": "proxy"}
CAPACITY = {
    "code_top1": HITS | OF_THE_TABLE | {"by_row": True},
    "code_covered": HITS | OF_THE_TABLE,
    **dict.fromkeys(("codes_seen", "codes_repeated"), COUNTER | OF_THE_TABLE | {"max": 2**16}),
}


def narrow(metrics: dict[str, Any], configs: Sequence[Mapping[str, Any]]) -> None:
    # Under the jump rule `accepted` counts moves, of which one step makes thousands.
    if all(config["rule"] == "batch" for config in configs):
        metrics["accepted"] = BATCHES
    if not any(config["capacity"] for config in configs):
        for name in CAPACITY:
            del metrics[name]


TRAINER = Trainer(
    DiscreteConfig,
    "keepgate_kernels.discrete.job:DiscreteJob",
    facts_with(
        {"accepted": COUNTER, "refused": BATCHES, "audits": COUNTER, "rollbacks": COUNTER, **CAPACITY}
    ),
    narrow,
)
