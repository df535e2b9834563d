"""Pods and their claims, and runs with their attempts and checkpoints."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column, validates

from keepgate_service.models.base import NO_VERDICT, Base, Key, RunKey, Seconds, Serial, SheetName, listed_by
from keepgate_service.states import RUN_MOVES, Status, checked_move


class Pod(Base):
    """Pods that have a place now."""

    __tablename__ = "pods"
    id: Mapped[Key]
    member: Mapped[str]
    name: Mapped[str]
    card: Mapped[str]
    usd_per_hour: Mapped[Decimal]
    devices: Mapped[list[Any]]
    trainers: Mapped[list[Any]]
    joined_at: Mapped[datetime]
    seen_at: Mapped[datetime]
    worked_at: Mapped[datetime]
    idle_notified: Mapped[bool] = mapped_column(default=False)
    workers: Mapped[int] = mapped_column(default=1, server_default="1")


class Claim(Base):
    """One lease, over all the runs that a pod took together."""

    __tablename__ = "claims"
    id: Mapped[Key]
    kind: Mapped[str]
    sheet: Mapped[SheetName] = mapped_column(index=True)
    member: Mapped[str]
    pod: Mapped[str]
    pod_name: Mapped[str]
    card: Mapped[str]
    usd_per_hour: Mapped[Decimal]
    size: Mapped[int]
    entry: Mapped[int]
    started_at: Mapped[datetime]
    renewed_at: Mapped[datetime]
    closed: Mapped[str | None] = mapped_column(index=True)
    """Why the lease ended."""
    seconds: Mapped[Seconds]
    """For how long its worker has been heard from. The next two are earlier values of it."""
    charged_seconds: Mapped[Seconds]
    progress_seconds: Mapped[Seconds]
    steps: Mapped[int] = mapped_column(BigInteger, default=0, server_default="0")
    """The sum of its runs' steps when they last moved."""
    blocked_by: Mapped[str | None]
    """Why its results cannot be stored."""
    is_stall_told: Mapped[bool] = mapped_column(default=False, server_default=false())
    environment: Mapped[dict[str, Any]]


class Run(Base):
    __tablename__ = "runs"
    __table_args__ = (
        Index("a_run_is_made_once", "sheet", "arm", "seed", unique=True),
        Index(None, "sheet", "status"),
        *listed_by("sheet", "arm", "status", "lab", "verdict", "dataset"),
        Index(None, "seed", "dataset"),
    )
    id: Mapped[Serial]
    sheet: Mapped[SheetName]
    release: Mapped[int] = mapped_column(ForeignKey("releases.id"))
    arm: Mapped[str]
    seed: Mapped[int] = mapped_column(BigInteger)
    lab: Mapped[str]
    dataset: Mapped[str]
    rehearsal: Mapped[bool]
    trainer: Mapped[str]
    code_digest: Mapped[str]
    configuration: Mapped[str]
    last_step: Mapped[int]
    status: Mapped[str] = mapped_column(default=Status.QUEUED)
    claim: Mapped[str | None]
    """The last claim to take it, which alone may report on it."""
    attempt: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
    stop_rule: Mapped[str | None]
    stopped_by_owner: Mapped[bool] = mapped_column(default=False)
    step: Mapped[int] = mapped_column(default=0)
    metrics: Mapped[dict[str, Any]] = mapped_column(default=dict)
    snapshot: Mapped[str | None]
    snapshot_step: Mapped[int] = mapped_column(default=0)
    model_digest: Mapped[str | None]
    reason: Mapped[str | None]
    seconds: Mapped[float] = mapped_column(default=0)
    usd: Mapped[Decimal] = mapped_column(default=Decimal(0))
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    record_entry: Mapped[int | None]
    verdict: Mapped[str] = mapped_column(default=NO_VERDICT)
    standing: Mapped[str | None]
    """Its arm's, copied here for lists. The only column of a sealed run that may change."""

    @validates("status")
    def _move(self, _: str, status: str) -> str:
        return checked_move(RUN_MOVES, f"run {self.id}", self.status, status)


class Attempt(Base):
    __tablename__ = "attempts"
    __table_args__ = (Index(None, "claim", "run", unique=True),)
    run: Mapped[RunKey]
    number: Mapped[int] = mapped_column(primary_key=True)
    claim: Mapped[str] = mapped_column(ForeignKey("claims.id"))
    outcome: Mapped[str | None]
    resumed_from: Mapped[int | None]
    """The step of the snapshot through which it carries on an earlier attempt's training."""
    set_aside: Mapped[list[Any] | None]
    """The step and metrics of each checkpoint that the next attempt did not carry on from."""
    ending: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """`protocol.Ending` as the worker sent it, or as the service supposed it for a lapse.

    Until then it has the `seconds` and the `log` so far."""
    ended_at: Mapped[datetime | None]


class TransientFile(Base):
    """A snapshot or a live log, which is removed once its run has no use for it."""

    __tablename__ = "passing_files"
    run: Mapped[RunKey]
    digest: Mapped[Key]


class Checkpoint(Base):
    __tablename__ = "checkpoints"
    run: Mapped[RunKey]
    step: Mapped[int] = mapped_column(primary_key=True)
    metrics: Mapped[dict[str, Any]]
    by_row: Mapped[str | None]
    pairings: Mapped[dict[str, Any] | None]
    """The wins and losses that stop rules read."""
    hits: Mapped[bytes | None]
    """In place of `by_row`, for a checkpoint that was reported under ledger format 1."""
    cell_counts: Mapped[list[Any] | None]
    model: Mapped[str | None]
