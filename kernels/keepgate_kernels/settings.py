"""Settings that every trainer shares. Importing this needs neither NumPy nor CuPy."""

from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field

MAX_BATCHES = 2**31 - 1

Batches = Annotated[int, Field(ge=0, le=MAX_BATCHES)]


class SettingError(ValueError):
    """Settings that do not fit one another, or the dataset."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(f"{problem}; {advice}")
        self.problem = problem
        self.advice = advice


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def filled(self, **defaults: int) -> Self:
        """A copy with these values wherever none was given."""
        return self.model_copy(update={key: defaults[key] for key in defaults if getattr(self, key) is None})


class EarlierArm(Settings):
    """Each seed starts from the model that this arm of an earlier sheet exported on the same seed."""

    sheet: str
    arm: str
    step: Batches | None = Field(None, description="One of its checkpoints; its last by default.")


class TrainerConfig(Settings):
    ONLY_WITH: ClassVar[dict[str, tuple[str, tuple[str, ...]]]] = {}
    """Settings that do nothing unless another has one of these values."""

    batches: Batches | None = Field(None, description="The last step; 0 only evaluates.")

    def ignored(self) -> list[str]:
        """The settings that were changed from their defaults, to no effect."""
        return [
            name
            for name, (other, values) in self.ONLY_WITH.items()
            if getattr(self, other) not in values
            and getattr(self, name) != type(self).model_fields[name].default
        ]

    def resolve(self, vocabulary: int, training_rows: int) -> Self:
        """Fill in the defaults that depend on the dataset, `batches` among them, or raise `SettingError`."""
        raise NotImplementedError
