"""What the API says of a run."""

from datetime import datetime
from typing import Any

from pydantic import Field, InstanceOf

from keepgate.rules.standing import Standing
from keepgate_service.fields import Answer, MaybeVerdict, Usd


class RunState(Answer):
    """The columns of a run's row that are shown."""

    id: int
    sheet: str
    arm: str
    seed: int
    status: str
    attempt: int
    step: int
    last_step: int
    # These were checked when they were stored, and a long list should not copy each again.
    metrics: InstanceOf[dict[str, int | str]]
    model_digest: str | None
    verdict: MaybeVerdict
    standing: Standing | None
    rehearsal: bool
    lab: str
    dataset: str
    reason: str | None
    seconds: float
    usd: Usd
    started_at: datetime | None
    ended_at: datetime | None


class ScoredRun(RunState):
    metrics_step: int | None = Field(
        description="The checkpoint that `metrics` are from; `step` may be later."
    )


class RunSummary(ScoredRun):
    settings: InstanceOf[dict[str, Any]] = Field(
        description="Its arm's, by the names that filters and `sort` take."
    )
    varied: list[str] = Field(description="The settings that differ between its sheet's arms.")
    metrics_read: list[str] = Field(description="The metrics that its sheet's rules read.")


class CheckpointView(Answer):
    step: int
    metrics: dict[str, int | str]
    cell_counts: list[int] | None


class RunView(ScoredRun):
    config: dict[str, Any]
    checkpoints: list[CheckpointView]
    attempts: list[dict[str, Any]]
    record: dict[str, Any] | None
    record_entry: int | None


class RunInputs(Answer):
    sheet: str
    manifest: str
    start: str | None
