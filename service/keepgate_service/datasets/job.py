"""What the service tells the process that builds a dataset, and what it gets back."""

from pathlib import Path

from pydantic import BaseModel

from keepgate.freshness import Overlap

from .inputs import Inputs
from .recipe import Recipe

# In the folder that the service gives to the building process, beside the uploaded files: one to work in.
WORK = "work"
# In that: the files made, and the result.
BUILT, RESULT = "built", "result.json"
# In the lab's home, and in the folder of files made.
INDEXES = "indexes"


class Known(BaseModel):
    """A dataset that the lab has."""

    manifest: str
    spent: frozenset[str]


class Job(BaseModel):
    folder: Path
    inputs: Inputs
    recipe: Recipe
    known: list[Known]
    datasets: int
    """How many the lab has. That may be more than `known`, as two can have the same manifest."""
    home: Path
    blob_url: str | None


class Built(BaseModel):
    manifest: str
    duplicates: int
    left_out: dict[str, int]
    overlaps: list[Overlap]


class Result(BaseModel):
    built: Built | None = None
    refusal: str = ""
