"""Requests and answers about sheets."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from keepgate.rules.standing import Standing
from keepgate.sheet.diff import Change
from keepgate.sheet.parts import CodePins
from keepgate_service.fields import Answer, Body, FilledText, MaybeVerdict, Name, Phrase, Text, Usd
from keepgate_service.releases.holds import HoldOverSheet

DigestPrefix = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{8,64}$")]


class NewSheet(Body):
    text: Annotated[str, StringConstraints(min_length=1)]
    filename: Phrase = "sheet"
    dry_run: bool = Field(False, description="Give the answer that staging would, but record nothing.")
    code: CodePins | None = Field(
        None, description="For a sheet with its own code: the files sent to /v1/code."
    )
    reason: Text | None = None


class NewReview(Body):
    verdict: Literal["FIT", "NOT_FIT"]
    measures: FilledText
    computable: FilledText
    reachable: FilledText
    timely: FilledText
    comment: Text | None = Field(None, description="A FIT needs one to answer the sheet's `rejections`.")
    digest: DigestPrefix | None = Field(
        None, description="What the reviewer read. The review is refused if the sheet was amended since."
    )
    builds_on: dict[Name, DigestPrefix] = Field(
        {}, max_length=1024, description="The same for the sheets in its `builds_on`, by name."
    )


class NewTags(Body):
    tags: list[Name] = Field(min_length=1, max_length=64)


class SheetSummary(Answer):
    name: str
    question: str
    lab: str
    state: str
    revision: int
    digest: str
    verdict: MaybeVerdict
    standing: Standing | None
    rehearsal: bool
    trainer: str
    dataset: str
    device: str
    parent: str | None
    cost: dict[str, str] = Field(description="The lab's estimate; `seconds` and `usd` are what it has cost.")
    seconds: float
    usd: Usd
    staged_at: datetime
    changed_at: datetime


class RevisionView(Answer):
    number: int
    digest: str
    author: str
    reason: str | None
    at: datetime


class ReviewView(Answer):
    revision: int
    reviewer: str
    invited_by: str | None
    verdict: str
    measures: str
    computable: str
    reachable: str
    timely: str
    comment: str | None
    answers: list[int] = Field(description="The entries of the rejections that its comment answers.")
    entry: int
    at: datetime


class RejectionView(ReviewView):
    sheet: str | None = Field(description="Null where an invited reviewer may not know it.")
    needs_answer: bool = Field(description="It was of the same experiment, bars included.")


class ReleaseView(Answer):
    by: str
    at: datetime
    expires: datetime
    used_at: datetime | None
    waived: list[str]
    slice: str | None
    seeds: list[int]


class Diff(Answer):
    old: int
    new: int
    changes: list[Change]


class SheetView(SheetSummary):
    tags: list[str]
    sheet: dict[str, Any]
    fitness: dict[str, Any]
    revisions: list[RevisionView]
    reviews: list[ReviewView]
    since_review: Diff | None = Field(description="What was amended since an earlier revision was reviewed.")
    rejections: list[RejectionView] = Field(
        description="Each NOT_FIT on an earlier revision, or on another sheet that trains the same arm."
    )
    builds_on: dict[str, str] = Field(
        description="The digest of each sheet that a review of this one covers."
    )
    holds: list[HoldOverSheet]
    phrase: str
    release: ReleaseView | None
    needs: str | None = Field(description="What it waits for, in the inbox's words; `waiting` says why.")
    waiting: str | None
    runs: dict[str, int]
    children: list[str]
    judgement: dict[str, Any] | None
    arms: dict[str, Any] | None
    bars: list[dict[str, Any]] | None = Field(description="Each bar's result, by arm and seed.")
