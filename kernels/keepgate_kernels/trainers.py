"""The built-in trainers: their config schemas, metrics and code digests. Needs neither NumPy nor CuPy."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.hinge.config import HingeConfig
from keepgate_kernels.settings import TrainerConfig

PACKAGE = Path(__file__).parent

# What any exported model scores on any panel; these are all that a fresh slice gives.
PANEL_METRICS = (
    "rows",
    "top1",
    "top8",
    "admitted",
    "candidates",
    "loss",
    "token_hinge",
    "address_hinge",
    "rank_hinge",
    "rivalless",
    "cells",
    "codes",
)
# Measured at the last checkpoint only, and the one kind of metric that a replay does not reproduce.
TIMED_METRICS = ("tokens_per_second",)


@dataclass(frozen=True)
class Trainer:
    config: type[TrainerConfig]
    training_metrics: tuple[str, ...]
    folders: tuple[str, ...]
    job: str
    """Where its `Job` class is, for `pkgutil.resolve_name`."""

    @property
    def metrics(self) -> tuple[str, ...]:
        return PANEL_METRICS + self.training_metrics + TIMED_METRICS

    @cached_property
    def code_digest(self) -> str:
        """SHA-256 over every source file that can change what this trainer computes."""
        digest = hashlib.sha256()
        for folder in self.folders:
            for path in sorted((PACKAGE / folder).iterdir()):
                if path.suffix in (".py", ".cu", ".cuh"):
                    text = path.read_text(encoding="utf-8").encode()
                    digest.update(f"{folder}/{path.name} {len(text)}\n".encode() + text)
        return digest.hexdigest()


TRAINERS = {
    "discrete": Trainer(
        DiscreteConfig,
        ("accepted", "refused", "audits", "rollbacks"),
        (".", "include", "discrete", "jump"),
        "keepgate_kernels.discrete.job:DiscreteJob",
    ),
    "float_hinge": Trainer(
        HingeConfig,
        ("float_top1", "export_gap"),
        (".", "include", "hinge"),
        "keepgate_kernels.hinge.job:HingeJob",
    ),
}
