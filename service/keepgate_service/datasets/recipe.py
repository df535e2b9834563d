"""What a user chooses about a dataset. The service imports this without NumPy or the tokenizer."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from keepgate.errors import KeepgateError
from keepgate.manifest import Task

MAX_VOCABULARY = 2**16
DEFAULT_ROWS, MAX_ROWS = 14_287, 2**25
SEALED_SLICES = 3
MAX_SUBSETS = 16

Text = Annotated[str, Field(min_length=1, max_length=1000)]
Rows = Annotated[int, Field(ge=1, le=MAX_ROWS)]


class DatasetError(KeepgateError):
    """The files cannot become a dataset."""


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    rows: Rows | None = Field(None, description="Rows in the panel and in each slice; 14,287 by default.")
    slice_rows: Rows | None = Field(None, description="Rows in each slice, if not as many as in the panel.")
    subset: list[Text] = Field([], max_length=MAX_SUBSETS, description="Each is NAME=WHAT_IT_SELECTS.")
    encoding: Text | None = Field(None, description="Of text, CSV and JSON files, if it is not UTF-8.")

    by: Literal["line", "paragraph", "file"] | None = Field(
        None, description="What a document of plain text is; a line by default."
    )
    field: Text | None = Field(None, description="The key or column that holds the text or the chat.")
    role: Text | None = Field(None, description="Whose turns of a chat are targets; `assistant` by default.")
    vocabulary: int | None = Field(
        None,
        ge=2,
        le=MAX_VOCABULARY,
        description="The most token ids to learn (4,096 by default), or how many a bare token file has.",
    )
    separator: int | None = Field(None, ge=0, description="The id between the documents of a token file.")

    label: Text | None = Field(None, description="The column of a table that is to be predicted.")
    group: Text | None = Field(None, description="Rows that agree in this column stay in one split.")
    task: Task | None = Field(None, description="By default it follows from the label's values.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, where that is ambiguous.")

    @field_validator("subset")
    @classmethod
    def _named_once(cls, subsets: list[str]) -> list[str]:
        if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,39}=.+", each, re.DOTALL) for each in subsets):
            raise ValueError("write NAME=…, with a name of letters, digits and underscores")
        if len({each.partition("=")[0] for each in subsets}) < len(subsets):
            raise ValueError("two subsets have one name")
        return subsets

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("there is no such encoding; try cp1252, latin-1 or utf-16") from None
        return encoding

    @property
    def subsets(self) -> dict[str, str]:
        return dict(sorted(each.split("=", 1) for each in self.subset))

    def refuse(self, options: list[str], data: str) -> None:
        """An option that does not apply was meant for other data, so it is never ignored."""
        for option in options:
            if getattr(self, option) is not None:
                raise DatasetError(f"--{option} does not apply to {data}; leave it out")
