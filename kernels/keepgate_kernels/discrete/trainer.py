"""`trainer: discrete`."""

from keepgate_kernels.declaration import COUNTER, HITS, Trainer
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.model_facts import facts_with

CAPACITY = {"measured": "training", "role": "proxy"}

TRAINER = Trainer(
    DiscreteConfig,
    "keepgate_kernels.discrete.job:DiscreteJob",
    facts_with(
        {
            # Under the jump rule `accepted` counts moves, of which a step makes thousands.
            "accepted": COUNTER,
            "refused": COUNTER | {"max": "steps"},
            **dict.fromkeys(("audits", "rollbacks"), COUNTER),
            "code_top1": HITS | CAPACITY | {"by_row": True},
            "code_covered": HITS | CAPACITY,
            **dict.fromkeys(("codes_seen", "codes_repeated"), COUNTER | CAPACITY | {"max": 2**16}),
        }
    ),
)
