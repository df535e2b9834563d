"""Settings that every trainer shares. Importing this needs neither NumPy nor CuPy."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

MAX_VOCABULARY = 8192
MAX_BATCHES = 2**31 - 1

Margin = Annotated[int, Field(ge=0, le=64)]
Batches = Annotated[int, Field(ge=0, le=MAX_BATCHES)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class EarlierArm(Settings):
    """Each seed starts from the model that this arm of an earlier sheet exported on the same seed."""

    sheet: str
    arm: str


class TrainerConfig(Settings):
    """The shape of the model, its writer and its start."""

    blocks: int = Field(4, ge=2, le=4, description="Roots in a token's code.")
    context: int = Field(192, ge=1, le=243, description="The most tokens in a row.")
    kept_cells: int = Field(8, ge=1, le=256, description="Cells that the writer admits.")
    start: Literal["distinct", "sixteen"] | EarlierArm = Field("distinct", description="The codes at step 0.")
    batch_rows: int = Field(64, ge=1, le=65536, description="Training rows in a batch.")
    batches: Batches | None = Field(None, description="The last step; 0 only evaluates.")

    @property
    def stages(self) -> int:
        return stages(self.context)

    def resolve(self, vocabulary: int, training_rows: int) -> Self:
        """Fill in the defaults that depend on the dataset; raise ValueError if the two do not fit."""
        if not 2 <= vocabulary <= MAX_VOCABULARY:
            raise ValueError(f"the dataset has {vocabulary} token ids; the model takes 2 to {MAX_VOCABULARY}")
        if self.start == "distinct" and vocabulary > 16**self.blocks:
            raise ValueError(
                f"start: distinct needs a code for each of {vocabulary} tokens, but {self.blocks} blocks "
                f"give only {16**self.blocks}; use more blocks or a smaller vocabulary"
            )
        return self


def stages(context: int) -> int:
    """How many powers of three are at most `context`."""
    return sum(3**level <= context for level in range(6))
