"""Entries about claims, attempts and the records of runs."""

from typing import Literal

from pydantic import AwareDatetime, Field, StrictInt

from keepgate.entries.base import EntryData, Part
from keepgate.entries.causes import Explained
from keepgate.ledger import Kind
from keepgate.rules.results import Pairing


class ClaimedRun(Part):
    id: int
    arm: str
    seed: int
    attempt: int


class Claimed(EntryData):
    KIND = Kind.CLAIMED
    claim: str
    kind: Literal["train", "confirm"]
    nonce: str
    """Of the release that it runs under."""
    pod: str
    runs: list[ClaimedRun]


class AttemptEnded(EntryData, Explained):
    """An attempt that gave no record."""

    KIND = Kind.ATTEMPT_ENDED
    claim: str
    outcome: str
    runs: list[int]
    """Empty for an attempt to score a slice."""


class Scored(Part):
    metrics: dict[str, StrictInt | str]
    hits: str | None = Field(None, exclude_if=lambda hits: hits is None)
    """Format 1 only: a bit for each row, in Base64."""
    by_row: str | None = Field(None, exclude_if=lambda digest: digest is None)
    """The digest of the file of results by row."""


class Checkpoint(Scored):
    step: int
    pairings: dict[str, Pairing] = Field(default_factory=dict, exclude_if=lambda pairings: not pairings)
    """The wins and losses that stop rules read here."""
    model: str | None = Field(None, exclude_if=lambda model: model is None)
    """The model at this step, if the sheet lists it in `checkpoints`."""


class Attempt(Explained):
    number: int
    worker: str
    pod: str
    card: str
    usd_per_hour: str
    started_at: AwareDatetime
    ended_at: AwareDatetime | None
    outcome: str | None
    seconds: float | None
    log: str | None
    resumed_from: int | None = None
    """The step of the snapshot through which it carried on an earlier attempt's training."""
    set_aside: list[Checkpoint] = Field(default_factory=list)
    """What it scored of a training that no later attempt carried on. These decide nothing."""


class RunEnded(EntryData, Explained):
    """Everything about a run that has ended."""

    run: int
    arm: str
    seed: int
    status: Literal["finished", "stopped", "fault", "failed"]
    stop_rule: str | None
    stopped_by_owner: bool
    rehearsal: bool
    sheet_digest: str
    release: str
    """The release's nonce."""
    trainer: str
    code_digest: str
    dataset_digest: str
    start_digest: str | None
    model_digest: str | None
    weights_digest: str | None = None
    """Of the weights alone, where the model holds more than those. Seeds are told apart by it."""
    checkpoints: list[Checkpoint]
    log: str | None = None
    outputs: dict[str, str] = Field(default_factory=dict)
    device: dict[str, str] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)
    audited: dict[str, str] = Field(default_factory=dict)
    started_at: AwareDatetime | None = None
    ended_at: AwareDatetime | None = None
    seconds: float = 0
    usd: str = "0"
    attempts: list[Attempt] = Field(default_factory=list)


class Record(RunEnded):
    """The run can change no more."""

    KIND = Kind.RECORD


class RunFailed(RunEnded):
    """The run used every attempt. The owner may retry it."""

    KIND = Kind.RUN_FAILED
