"""The discrete model's settings, which both of its trainers take. Needs neither NumPy nor CuPy."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from keepgate_kernels.settings import EarlierArm, SettingError, Settings, TrainerConfig

MAX_VOCABULARY = 8192
EDGE_KINDS = 5

Margin = Annotated[int, Field(ge=0, le=64)]


class Shape(Settings):
    blocks: int = Field(4, ge=2, le=4, description="Roots in a token's code.")
    context: int = Field(192, ge=1, le=243, description="The most tokens in a row.")
    kept_cells: int = Field(8, ge=1, le=256, description="Cells that the writer admits.")

    @property
    def stages(self) -> int:
        """How many powers of three are at most the context."""
        return sum(3**level <= self.context for level in range(6))


class ModelConfig(Shape):
    """All that an exported model needs, besides its tables, to be scored."""

    read: Literal["route", "last", "flock", "relation", "turn", "port"] = Field(
        "route", description="How a row is read."
    )
    flock_kept: int = Field(8, ge=1, le=8, description="Nodes kept on each level (flock, relation).")
    sweeps: int = Field(1, ge=1, le=5, description="Scoring sweeps (relation).")
    looks: int = Field(
        0, ge=0, le=3, description="Shared tables, each looking one token further back (port)."
    )
    copy_pointer: bool = Field(False, description="Whether a repeat within the row may be copied (port).")
    objective: Literal["A", "R", "occupancy"] = Field("A", description="The loss of a row.")
    token_margin: Margin | None = Field(None, description="The margin in T; 8 a block by default.")
    address_margin: Margin = Field(8, description="The margin in A.")
    crowd: int | None = Field(None, ge=0, le=8192, description="Tokens that a cell holds free (occupancy).")

    @model_validator(mode="after")
    def _whole_codes(self) -> Self:
        if self.read == "port" and self.blocks != 4:
            raise SettingError("read: port keeps its queries as codes of four roots", "use blocks: 4")
        return self

    @property
    def read_tables(self) -> dict[str, tuple[int, int]]:
        """The name and shape of each table that the read learns, in the order of their coordinates."""
        by_block = (self.blocks, self.stages)
        if self.read == "route":
            return {"frames": by_block}
        if self.read == "flock":
            return {"gates": by_block}
        if self.read == "relation":
            return {"gates": by_block, "edge_gates": (self.stages, EDGE_KINDS)}
        return {}

    def with_writer_defaults(self, vocabulary: int) -> Self:
        return self.filled(token_margin=8 * self.blocks, crowd=-(-3 * vocabulary // 512))


class LearningConfig(TrainerConfig, Shape):
    start: Literal["distinct", "sixteen", "prime_zeta", "a8"] | EarlierArm = Field(
        "distinct", description="The codes at step 0."
    )
    batch_rows: int = Field(64, ge=1, le=65536, description="Training rows in a batch.")

    def resolve(self, vocabulary: int, training_rows: int) -> Self:
        if not 2 <= vocabulary <= MAX_VOCABULARY:
            raise SettingError(
                f"the dataset has {vocabulary} token ids, and the model takes 2 to {MAX_VOCABULARY}",
                "use another dataset",
            )
        if self.start in ("distinct", "prime_zeta") and vocabulary > 16**self.blocks:
            raise SettingError(
                f"start: {self.start} needs a code for each of {vocabulary} tokens, but {self.blocks} blocks "
                f"give only {16**self.blocks}",
                "use more blocks or a smaller vocabulary",
            )
        if self.start == "a8" and (vocabulary % 256 or vocabulary > 4096):
            raise SettingError(
                f"start: a8 needs a multiple of 256 token ids up to 4096, and the dataset has {vocabulary}",
                "add the dataset with such a --vocabulary, or use another start",
            )
        return self
