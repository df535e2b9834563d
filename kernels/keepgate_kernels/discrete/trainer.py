"""`trainer: discrete`."""

from keepgate_kernels.declaration import COUNTER, Trainer
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.model_facts import facts_with

TRAINER = Trainer(
    DiscreteConfig,
    "keepgate_kernels.discrete.job:DiscreteJob",
    facts_with(
        {
            **dict.fromkeys(("accepted", "refused"), COUNTER | {"max": "steps"}),
            **dict.fromkeys(("audits", "rollbacks"), COUNTER),
        }
    ),
)
