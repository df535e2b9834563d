"""A float hinge sheet's `config`. Importing this needs neither NumPy nor CuPy."""

from decimal import Decimal
from typing import ClassVar, Literal, Self

from pydantic import Field

from keepgate_kernels.model_settings import LearningConfig
from keepgate_kernels.settings import SettingError

# The default dose is the lesser of these, which keeps a rehearsal short on a text of any size.
PASSES = 2
BATCHES = 8192


class HingeConfig(LearningConfig):
    ONLY_WITH: ClassVar = {"rivals": ("rival_set", ("highest", "random"))}

    batch_rows: int = Field(256, ge=1, le=65536, description="Training rows in a batch.")
    rivals: int = Field(16, ge=1, le=64, description="Rivals in a row's loss (highest, random).")
    rival_set: Literal["highest", "all", "random"] = Field("highest", description="How rivals are chosen.")
    margin: Decimal = Field(Decimal(1), ge=0, le=10**6, description="The lead at which a hinge is zero.")
    learning_rate: Decimal = Field(
        Decimal(1), ge=Decimal("1e-30"), le=10**30, description="AdaGrad's step; it falls evenly to 0."
    )
    pull: Decimal = Field(
        Decimal("0.001"), ge=0, le=1, description="Toward the root; it grows from 0 to this."
    )
    straight_through: bool = Field(False, description="The forward pass sees the snapped table.")
    address_term: bool = Field(
        False, description="Add a hinge on the target's cell against the nearest other."
    )

    def resolve(self, vocabulary: int, training_rows: int) -> Self:
        super().resolve(vocabulary, training_rows)
        # The most that one row adds to a coordinate of the gradient, which has 32 bits.
        rivals = vocabulary - 1 if self.rival_set == "all" else self.rivals
        most_rows = (2**31 - 1) // (rivals * (3 + 2 * self.blocks * self.address_term))
        if self.batch_rows > most_rows:
            raise SettingError(
                f"with address_term and {rivals} rivals, a batch holds at most {most_rows} rows",
                "lower batch_rows",
            )
        return self.filled(batches=min(BATCHES, -(-PASSES * training_rows // self.batch_rows)))
