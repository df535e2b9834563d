"""An n-gram sheet's `config`. Importing this needs neither NumPy nor CuPy."""

from typing import Literal, Self

from pydantic import Field, field_validator

from keepgate_kernels.settings import SettingError, TrainerConfig

# A pruned model has this much beside its grams: the settings and the weights, and two counts for each token.
FIXED_BYTES, BYTES_A_TOKEN = 32_768, 8


class NgramConfig(TrainerConfig):
    order: int = Field(5, ge=1, le=11, description="The longest gram.")
    experts: tuple[Literal["pointer", "cache"], ...] = Field(
        ("cache", "pointer"), description="What is mixed with Kneser-Ney."
    )
    classes: bool = Field(True, description="With the cache, scale the mixture by classes of tokens.")
    max_bytes: int | None = Field(
        None, ge=1, le=2**31, description="Prune to a self-contained file this large."
    )

    @field_validator("experts")
    @classmethod
    def _as_set(cls, experts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(experts)))

    @field_validator("batches")
    @classmethod
    def _one_step(cls, batches: int | None) -> int | None:
        if (batches or 0) > 1:
            raise SettingError("trainer: ngram learns in one step", "leave batches out for its arms")
        return batches

    def resolve(self, vocabulary: int, training_rows: int) -> Self:
        least = FIXED_BYTES + BYTES_A_TOKEN * vocabulary
        if self.max_bytes and self.max_bytes < least:
            raise SettingError(
                f"a model of {vocabulary} token ids takes at least {least} bytes", "raise max_bytes"
            )
        return self.filled(batches=1)
