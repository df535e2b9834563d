"""What a worker and the service say to each other. Every request can be repeated without harm."""

from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from keepgate.rules.results import METRIC_DIGITS
from keepgate.signing import Digest, KeyLink, SignedRelease

if TYPE_CHECKING:
    from keepgate.sheet.model import Sheet

MAX_RUNS_IN_CLAIM = 128
MAX_LIVE_LOG = 2**14
# Proxies cut a request that is quiet for a minute, some for half of one.
MAX_WAIT_SECONDS = 25
MAX_REPORT_BYTES = 32 * 2**20
MAX_FILES_IN_REPORT = 1024
MAX_OUTPUTS = 256
LONGEST_LABEL = 1024
"""Of the first line of a snapshot, which says whose it is."""
# A metric is written out in full, with a sign and a point.
MAX_METRIC_TEXT = 2 * METRIC_DIGITS + 2

Device = Literal["cuda", "host"]
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
"""Chosen at random by the worker (`uuid4().hex`), so that a repeated request is recognised."""
Count = Annotated[StrictInt, Field(ge=0, le=2**31 - 1)]
Label = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$")]
Labels = Annotated[dict[Label, Label], Field(max_length=64)]
FileName = Annotated[str, Field(max_length=128, pattern=r"^\w[\w. +=,@-]*$")]
Hits = Annotated[bytes, Field(max_length=2**18)]
"""One bit for each panel row, as `numpy.packbits` gives them: a short form of `by_row`."""
_DECIMAL = r"^(-?([0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?|Infinity)|NaN)$"
DecimalText = Annotated[str, Field(max_length=MAX_METRIC_TEXT, pattern=_DECIMAL)]
Metric = Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)] | DecimalText
"""JSON has no NaN and its readers round decimals, so all but integers travel as text."""
Metrics = Annotated[dict[Label, Metric], Field(max_length=256)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")


class TrainerOffer(Message):
    name: Label
    code_digest: Digest | None
    """None offers to run whatever code a lab's sheet brings."""
    most_runs: int = Field(ge=1, le=MAX_RUNS_IN_CLAIM)

    def covers(self, sheet: "Sheet", trainer: str) -> bool:
        if sheet.kind == "lab_code":
            return self.code_digest is None
        return (self.name, self.code_digest) == (trainer, sheet.code[trainer])


class Join(Message):
    id: Id
    name: Label
    card: Label
    usd_per_hour: Decimal = Field(ge=0, le=10_000, decimal_places=6)
    devices: list[Device] = Field(min_length=1, max_length=2)
    trainers: list[TrainerOffer] = Field(min_length=1, max_length=64)
    workers: int = Field(1, ge=1, le=1024)
    """How many claims it works on at once: one for each card. They share its price."""
    replaces: Id | None = None
    """The pod that this worker was before a crash, whose place it takes."""


class Joined(Message):
    lease_seconds: float
    """Without a heartbeat for this long, the pod's place and its claims lapse."""


class Heartbeat(Message):
    claims: list[Id] = Field([], max_length=16)
    steps: dict[int, Count] = Field({}, max_length=16 * MAX_RUNS_IN_CLAIM)
    """Progress by run, for those who watch."""
    logs: dict[int, Annotated[str, Field(max_length=MAX_LIVE_LOG)]] = Field({}, max_length=MAX_RUNS_IN_CLAIM)
    """The end of each run's log, if it has changed."""


class Directions(Message):
    """The answer to a heartbeat or a report."""

    stop: list[int] = []
    """Runs to end now with the outcome `stopped`: the owner said so, or a stop rule holds."""
    lost: list[int] = []
    """Runs that are no longer this claim's. Nothing sent for them was kept; drop them."""


class Waited(Message):
    """The answer to a long poll."""

    has_work: bool
    idle_seconds: float
    """Since any of the pod's workers last had a claim."""


class ClaimRequest(Message):
    id: Id
    pod: Id


class Checkpoint(Message):
    step: Count
    metrics: Metrics
    by_row: Digest | None = None
    """A safetensors file with a column for each metric that has a value on every row."""
    hits: Hits | None = None
    cell_counts: Annotated[list[Count], Field(min_length=256, max_length=256)] | None = None
    model: Digest | None = None
    """The model at this step, if the sheet lists it in `checkpoints`."""


class Snapshot(Message):
    step: Count
    digest: Digest


class RecordedCheckpoint(Message):
    """It has none of a report's limits, since the service adds the scores on subsets."""

    step: int
    metrics: dict[str, int | str]


class ClaimedRun(Message):
    id: int
    arm: str
    seed: int
    attempt: int
    checkpoints: list[RecordedCheckpoint] = []
    """Those already on record, from earlier attempts."""
    snapshot: Snapshot | None = None
    model: Digest | None = None
    """The final model, in a claim to confirm."""


class Claim(Message):
    id: Id
    kind: Literal["train", "confirm"]
    sheet: str
    """Canonical JSON, whose SHA-256 is the release's `digest`."""
    manifest: str
    """The dataset's canonical JSON, whose SHA-256 the sheet pins."""
    release: SignedRelease
    keys: list[KeyLink]
    used_at: datetime
    """When the release was first claimed, which must be before it expired."""
    runs: list[ClaimedRun]


class Ending(Message):
    outcome: Literal["finished", "stopped", "fault", "error", "gave_back"]
    """
    finished: it reached the last step. stopped: by a stop rule or the owner; the service works out which.
    fault: the trainer cannot go on and another attempt would not help (a loss that is not finite).
    error: this attempt failed, and another may follow. gave_back: a clean shutdown, which costs no attempt.
    """
    reason: str = Field("", max_length=2000, pattern=r"^[^\x00]*$")
    model: Digest | None = None
    weights_digest: Digest | None = None
    """Of the weights alone, where the model holds more than those. It is no file."""
    log: Digest | None = None
    outputs: dict[FileName, Digest] = Field({}, max_length=MAX_OUTPUTS)
    seconds: float = Field(0, ge=0, le=10**9)
    """This run's share of the time that the pod spent on the claim."""


class RunReport(Message):
    run: Count
    checkpoints: list[Checkpoint] = Field([], max_length=1024)
    snapshot: Snapshot | None = None
    end: Ending | None = None


class Report(Message):
    runs: list[RunReport] = Field(max_length=MAX_RUNS_IN_CLAIM)
    files: list[bytes] = Field([], max_length=MAX_FILES_IN_REPORT)
    """Small files that the report names by SHA-256, to save an upload each."""
    device: Labels = {}
    versions: dict[Label, Label] = Field({}, max_length=2048)
    audited: Labels = {}


class FreshScore(Message):
    run: Count
    metrics: Metrics
    by_row: Digest | None = None
    hits: Hits | None = None


class Confirmation(Message):
    """The scores of every run in a claim to confirm, or why there are none."""

    scores: list[FreshScore] = Field([], max_length=4096)
    error: str | None = Field(None, max_length=2000, pattern=r"^[^\x00]*$")
