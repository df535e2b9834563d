"""A float hinge sheet's `config`. Importing this needs neither NumPy nor CuPy."""

from decimal import Decimal
from typing import Literal

from pydantic import Field

from keepgate_kernels.settings import Batches, TrainerConfig


class HingeConfig(TrainerConfig):
    batches: Batches = Field(4096, description="The last step; 0 only evaluates.")
    rivals: int = Field(1, ge=1, le=64, description="Rivals in a row's loss.")
    rival_set: Literal["highest", "all", "random"] = Field("highest", description="How rivals are chosen.")
    margin: Decimal = Field(Decimal(1), ge=0, description="The lead at which a row's loss is zero.")
    learning_rate: Decimal = Field(Decimal("0.01"), gt=0, description="The optimizer's step size.")
    straight_through: bool = Field(False, description="The forward pass sees the snapped table.")
