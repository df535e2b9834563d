"""A discrete sheet's `config`. Importing this needs neither NumPy nor CuPy."""

import math
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from keepgate_kernels.model_settings import LearningConfig, ModelConfig
from keepgate_kernels.settings import SettingError, Settings

# These shape batches and their moves, and the jump rule has neither.
BATCH_SETTINGS = ("batch_rows", "schedule", "frozen", "coordinates", "guard")


class Guard(Settings):
    """Roll back when too few held-out training rows have their target admitted."""

    rows: int = Field(3847, ge=1, le=65536, description="Rows held out at the end of the training split.")
    every: int = Field(64, ge=1, le=2**30, description="Batches between audits.")
    slack: int = Field(24, ge=0, le=65536, description="How far the count may fall below the start's.")


class DiscreteConfig(LearningConfig, ModelConfig):
    ONLY_WITH: ClassVar = {
        "flock_kept": ("read", ("flock", "relation")),
        "sweeps": ("read", ("relation",)),
        "looks": ("read", ("port",)),
        "copy_pointer": ("read", ("port",)),
        "crowd": ("objective", ("occupancy",)),
        "passes": ("rule", ("jump",)),
        "schedule": ("read", ("route", "flock", "relation")),
    }

    rule: Literal["batch", "jump"] = Field("batch", description="Judge a move on a batch, or on every row.")
    passes: int = Field(3, ge=1, le=64, description="Passes over the codes, or the queries and ports (jump).")
    schedule: Literal["canonical", "interleaved"] = Field("canonical", description="The order of families.")
    frozen: tuple[Literal["vectors", "read"], ...] = Field((), description="Families that do not learn.")
    coordinates: int = Field(1, ge=1, le=64, description="Coordinates scored on one batch (BVG-K).")
    guard: Guard | None = Field(None, description="The admission guard: true, or its settings.")
    capacity: bool = Field(False, description="Also score a table from each query to its commonest target.")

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
        if self.batches != 0 and "vectors" in self.frozen and not self.read_coordinates:
            raise SettingError(
                "nothing is left to learn: the vectors are frozen, and the read is frozen or has no "
                "coordinates",
                "unfreeze one, or set batches: 0 to evaluate only",
            )
        return self

    @model_validator(mode="after")
    def _fits_rule(self) -> Self:
        if self.batches == 0:
            return self
        if self.rule == "batch":
            if self.read == "port":
                raise SettingError("read: port has tables that only the jump rule learns", "set rule: jump")
            return self
        if self.read not in ("turn", "port"):
            raise SettingError(
                f"rule: jump learns read: turn or read: port, not {self.read}", "set one of those"
            )
        for name in BATCH_SETTINGS:
            if getattr(self, name) != DiscreteConfig.model_fields[name].default:
                raise SettingError(
                    f"rule: jump judges each move on every row, so it has no {name}", "leave it out"
                )
        if self.read == "turn" and (self.blocks, self.kept_cells) != (4, 256):
            raise SettingError(
                "rule: jump with read: turn counts hits among all tokens, on codes of four roots",
                "set kept_cells: 256 and blocks: 4",
            )
        if self.read == "port" and self.start not in ("distinct", "prime_zeta", "a8"):
            raise SettingError(
                "read: port learns only if every token has its own code",
                "use start: distinct, prime_zeta or a8",
            )
        if (self.batches or 0) > len(self.jump_steps):
            raise SettingError(
                f"rule: jump has {len(self.jump_steps)} steps with these settings, not {self.batches}",
                "leave batches out, or raise passes",
            )
        return self

    @property
    def jump_steps(self) -> tuple[str, ...]:
        """What each step of the jump rule moves."""
        if self.read == "turn":
            return ("turn",) * self.passes
        further = ("copy",) * self.copy_pointer + ("look",) * self.looks
        return ("successors", *("queries", "ports") * self.passes, "queries", *further, "gather")

    @property
    def read_coordinates(self) -> int:
        """How many frames or gates learn."""
        return 0 if "read" in self.frozen else sum(map(math.prod, self.read_tables.values()))

    def vector_coordinates(self, vocabulary: int) -> int:
        return 0 if "vectors" in self.frozen else vocabulary * self.blocks

    def resolve(self, vocabulary: int, training_rows: int) -> Self:
        super().resolve(vocabulary, training_rows)
        if self.guard and self.guard.rows >= training_rows:
            raise SettingError(
                f"the guard holds out {self.guard.rows} rows, but the dataset has only {training_rows} "
                "training rows",
                "lower guard.rows",
            )
        families = (self.vector_coordinates(vocabulary), self.read_coordinates)
        one_pass = sum(-(-size // self.coordinates) for size in families)
        batches = len(self.jump_steps) if self.rule == "jump" else one_pass
        return self.with_writer_defaults(vocabulary).filled(batches=batches)
