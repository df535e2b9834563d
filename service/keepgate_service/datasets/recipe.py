"""What a user chooses about a dataset. The service imports this without NumPy or the tokenizer."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from keepgate.errors import KeepgateError

FORMAT = 1
START, END = 0, 1
BYTE_VOCABULARY = 2 + 256
MAX_VOCABULARY = 2**16
SEALED_SLICES = 3
# A table's place here is how many earlier tokens it looks at.
BASELINES = ("unigram", "successor", "trigram")


class DatasetError(KeepgateError):
    """The files cannot become a dataset."""


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    by: Literal["line", "paragraph", "file"] = Field("line", description="What a document of plain text is.")
    vocabulary: int = Field(
        4096, ge=BYTE_VOCABULARY, le=MAX_VOCABULARY, description="The most token ids that the BPE may use."
    )
    rows: int = Field(14287, ge=1, le=200_000, description="Target rows in the panel and in each slice.")


# In the folder that the service gives to the building process: the upload, the files made, and the result.
BODY, BUILT, RESULT = "body", "built", "result.json"
