from datetime import datetime
from typing import Any

from keepgate_service.fields import Answer, MaybeVerdict, Usd


class RunSummary(Answer):
    id: int
    sheet: str
    arm: str
    seed: int
    status: str
    attempt: int
    step: int
    last_step: int
    metrics: dict[str, int | str]
    model_digest: str | None
    verdict: MaybeVerdict
    rehearsal: bool
    lab: str
    dataset: str
    reason: str | None
    seconds: float
    usd: Usd
    started_at: datetime | None
    ended_at: datetime | None


class CheckpointView(Answer):
    step: int
    metrics: dict[str, int | str]
    cell_counts: list[int] | None


class RunView(RunSummary):
    config: dict[str, Any]
    checkpoints: list[CheckpointView]
    attempts: list[dict[str, Any]]
    record: dict[str, Any] | None
    record_entry: int | None


class RunInputs(Answer):
    sheet: str
    manifest: str
    start: str | None
