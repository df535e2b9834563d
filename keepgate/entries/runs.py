"""Entries about claims, attempts and the records of runs."""

from typing import Literal

from keepgate.entries.base import AwareDatetime, EntryData
from keepgate.entries.causes import Explained
from keepgate.ledger import Kind
from keepgate.rules.results import Pairing
from keepgate.structs import Struct


class ClaimedRun(Struct):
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


class AttemptEnded(Explained, EntryData, kw_only=True):
    """An attempt that gave no record."""

    KIND = Kind.ATTEMPT_ENDED
    claim: str
    outcome: str
    runs: list[int]
    """Empty for an attempt to score a slice."""


class Scored(Struct, kw_only=True, omit_defaults=True):
    metrics: dict[str, int | str]
    hits: str | None = None
    """Format 1 only: a bit for each row, in Base64."""
    by_row: str | None = None
    """The digest of the file of results by row."""


class Checkpoint(Scored, kw_only=True):
    step: int
    pairings: dict[str, Pairing] = {}
    """The wins and losses that stop rules read here."""
    model: str | None = None
    """The model at this step, if the sheet lists it in `checkpoints`."""


class Attempt(Explained, kw_only=True):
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
    set_aside: list[Checkpoint] = []
    """What it scored of a training that no later attempt carried on. These decide nothing."""


class RunEnded(Explained, EntryData, kw_only=True):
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
    outputs: dict[str, str] = {}
    device: dict[str, str] = {}
    versions: dict[str, str] = {}
    audited: dict[str, str] = {}
    started_at: AwareDatetime | None = None
    ended_at: AwareDatetime | None = None
    seconds: float = 0
    usd: str = "0"
    attempts: list[Attempt] = []


class Record(RunEnded):
    """The run can change no more."""

    KIND = Kind.RECORD


class RunFailed(RunEnded):
    """The run used every attempt. The owner may retry it."""

    KIND = Kind.RUN_FAILED
