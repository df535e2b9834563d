"""`trainer: float_hinge`."""

from keepgate_kernels.declaration import HITS, Trainer
from keepgate_kernels.hinge.config import HingeConfig
from keepgate_kernels.model_facts import facts_with

BEFORE_EXPORT = {"whole": True, "measured": "training", "role": "proxy"}

TRAINER = Trainer(
    HingeConfig,
    "keepgate_kernels.hinge.job:HingeJob",
    facts_with(
        {
            "float_top1": HITS | BEFORE_EXPORT,
            "export_gap": BEFORE_EXPORT | {"sum_of": {"float_top1": 1, "top1": -1}},
        },
        required_bars={"export_gap_band": "export_gap <= max(24, spread(top1))"},
    ),
)
