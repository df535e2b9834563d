"""A discrete sheet's `config`. Importing this needs neither NumPy nor CuPy."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from keepgate_kernels.settings import Margin, Settings, TrainerConfig

EDGE_KINDS = 5

Read = Literal["route", "last", "flock", "relation"]
Objective = Literal["A", "R", "occupancy"]


class Guard(Settings):
    """Roll back when too few held-out training rows have their target admitted."""

    rows: int = Field(3847, ge=1, le=65536, description="Rows held out at the end of the training split.")
    every: int = Field(64, ge=1, le=2**30, description="Batches between audits.")
    slack: int = Field(24, ge=0, le=65536, description="How far the count may fall below the start's.")


class DiscreteConfig(TrainerConfig):
    read: Read = Field("route", description="How a row becomes a query.")
    flock_kept: int = Field(8, ge=1, le=8, description="Nodes kept on each level (flock, relation).")
    sweeps: int = Field(1, ge=1, le=5, description="Scoring sweeps (relation).")
    objective: Objective = Field("A", description="The loss of a row.")
    token_margin: Margin | None = Field(None, description="The margin in T; 8 a block by default.")
    address_margin: Margin = Field(8, description="The margin in A.")
    crowd: int | None = Field(None, ge=0, le=8192, description="Tokens that a cell holds free (occupancy).")
    schedule: Literal["canonical", "interleaved"] = Field("canonical", description="The order of families.")
    frozen: tuple[Literal["vectors", "read"], ...] = Field((), description="Families that do not learn.")
    coordinates: int = Field(1, ge=1, le=64, description="Coordinates scored on one batch (BVG-K).")
    guard: Guard | None = Field(None, description="The admission guard: true, or its settings.")

    @field_validator("guard", mode="before", json_schema_input_type=Guard | bool | None)
    @classmethod
    def _switch(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        return value

    @field_validator("frozen")
    @classmethod
    def _as_set(cls, families: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(families)))

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        # Arms share one `config`, so a setting that this read or objective does not use is no error.
        if self.batches != 0 and "vectors" in self.frozen and not self.read_coordinates:
            raise ValueError(
                "nothing is left to learn: the vectors are frozen, and the read is frozen or has no "
                "coordinates; unfreeze one, or set batches: 0 to evaluate only"
            )
        return self

    @property
    def read_coordinates(self) -> int:
        """How many frames or gates learn."""
        if "read" in self.frozen or self.read == "last":
            return 0
        return self.stages * (self.blocks + (EDGE_KINDS if self.read == "relation" else 0))

    def vector_coordinates(self, vocabulary: int) -> int:
        return 0 if "vectors" in self.frozen else vocabulary * self.blocks

    def resolve(self, vocabulary: int, training_rows: int) -> Self:
        super().resolve(vocabulary, training_rows)
        if self.guard and self.guard.rows >= training_rows:
            raise ValueError(
                f"the guard holds out {self.guard.rows} rows, but the dataset has only {training_rows} "
                "training rows; lower guard.rows"
            )
        families = (self.vector_coordinates(vocabulary), self.read_coordinates)
        defaults = {
            "batches": sum(-(-size // self.coordinates) for size in families),
            "token_margin": 8 * self.blocks,
            "crowd": -(-3 * vocabulary // 512),
        }
        return self.model_copy(
            update={key: value for key, value in defaults.items() if getattr(self, key) is None}
        )
