"""The tables. Rows name a sheet or a member by its name, which never changes.

The migration adds the triggers that keep evidence from being rewritten.
"""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    false,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, validates

from keepgate_service.states import RUN_MOVES, SHEET_MOVES, SheetState, checked_move
from keepgate_service.states import Status as Status

UNSTARTED = (SheetState.STAGED, SheetState.FIT, SheetState.NOT_FIT, SheetState.RELEASED)
LIVE = (SheetState.RELEASED, SheetState.RUNNING, SheetState.CONFIRMING)
OPEN = (Status.QUEUED, Status.RUNNING)
# Not NULL, so that lists can be sorted and paged by verdict in one way on both databases.
NO_VERDICT = ""


class Moment(TypeDecorator[datetime]):
    """Stored as UTC without a zone, since SQLite would drop one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Money(TypeDecorator[Decimal]):
    """Stored in billionths of a dollar, so that sums are exact on both databases."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> int | None:
        return None if value is None else round(value.scaleb(9))

    def process_result_value(self, value: int | None, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value).scaleb(-9)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "%(table_name)s_pk",
            "fk": "%(table_name)s_%(column_0_name)s_fk",
            "uq": "%(table_name)s_%(column_0_N_name)s_unique",
            "ix": "%(table_name)s_by_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        datetime: Moment,
        Decimal: Money,
        dict[str, Any]: JSON,
        list[Any]: JSON,
    }


Serial = Annotated[int, mapped_column(primary_key=True)]
Key = Annotated[str, mapped_column(primary_key=True)]
Unique = Annotated[str, mapped_column(unique=True)]
Seconds = Annotated[float, mapped_column(default=0, server_default="0")]
SheetName = Annotated[str, mapped_column(ForeignKey("sheets.name"))]
SheetKey = Annotated[str, mapped_column(ForeignKey("sheets.name"), primary_key=True)]
RunKey = Annotated[int, mapped_column(ForeignKey("runs.id"), primary_key=True)]


def _partial(name: str, column: str, where: str, *, unique: bool) -> Index:
    return Index(name, column, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


def _listed_by(*columns: str) -> tuple[Index, ...]:
    return tuple(Index(None, column, "id") for column in columns)


class LedgerEntry(Base):
    __tablename__ = "ledger"
    __table_args__ = (Index(None, "sheet", "seq"), Index(None, "kind", "seq"))
    seq: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    hash: Mapped[Unique]
    prev: Mapped[Unique]
    kind: Mapped[str]
    sheet: Mapped[str | None]
    line: Mapped[str]


class Member(Base):
    __tablename__ = "members"
    id: Mapped[Serial]
    name: Mapped[Unique]
    role: Mapped[str]
    token_hash: Mapped[Unique]
    added_by: Mapped[str]
    added_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]
    sheet: Mapped[str | None]
    """The one sheet that an invited reviewer may read."""


class SignIn(Base):
    """A browser's session, or a one-time link to one. It ends with the token that it was made from."""

    __tablename__ = "sign_ins"
    secret_hash: Mapped[Key]
    token_hash: Mapped[str]
    is_link: Mapped[bool]
    expires: Mapped[datetime] = mapped_column(index=True)


class OwnerKey(Base):
    __tablename__ = "owner_keys"
    id: Mapped[Serial]
    link: Mapped[str]
    derivation: Mapped[dict[str, Any]]
    recovery_derivation: Mapped[dict[str, Any]]


class WrongSecret(Base):
    __tablename__ = "wrong_secrets"
    id: Mapped[Serial]
    member: Mapped[str]
    at: Mapped[datetime]


class Dataset(Base):
    __tablename__ = "datasets"
    id: Mapped[Serial]
    name: Mapped[Unique]
    digest: Mapped[str]
    manifest: Mapped[str]
    added_by: Mapped[str]
    added_at: Mapped[datetime]


class SplitOverlap(Base):
    """A `keepgate.freshness.Overlap`."""

    __tablename__ = "split_overlaps"
    split: Mapped[Key]
    other: Mapped[str] = mapped_column(primary_key=True, index=True)
    is_readable: Mapped[bool] = mapped_column(primary_key=True)
    rows: Mapped[int]
    shared: Mapped[int]


class Survey(Base):
    """The datasets, by digest, whose overlaps with one another are known."""

    __tablename__ = "surveys"
    dataset: Mapped[Key]


class Vouch(Base):
    """The datasets, by digest, that the owner has vouched for."""

    __tablename__ = "vouches"
    dataset: Mapped[Key]


class SliceUse(Base):
    __tablename__ = "slice_uses"
    slice: Mapped[Key]
    sheet: Mapped[str] = mapped_column(index=True)
    opened_at: Mapped[datetime | None]


class LabFile(Base):
    """A file that a lab uploaded for a sheet to pin."""

    __tablename__ = "lab_files"
    digest: Mapped[Key]


class StagedSheet(Base):
    """Where a sheet stands, with what lists need of its current revision."""

    __tablename__ = "sheets"
    __table_args__ = _listed_by("state", "lab", "verdict", "dataset")
    id: Mapped[Serial]
    name: Mapped[Unique]
    lab: Mapped[str]
    state: Mapped[str]
    revision: Mapped[int]
    digest: Mapped[str]
    trainer: Mapped[str]
    dataset: Mapped[str]
    device: Mapped[str]
    rehearsal: Mapped[bool] = mapped_column(server_default=false())
    parent: Mapped[str | None] = mapped_column(index=True)
    after: Mapped[str | None] = mapped_column(index=True)
    verdict: Mapped[str] = mapped_column(default=NO_VERDICT)
    seconds: Mapped[float] = mapped_column(default=0)
    usd: Mapped[Decimal] = mapped_column(default=Decimal(0))
    confirm_failures: Mapped[int] = mapped_column(default=0)
    slice_scored: Mapped[bool] = mapped_column("confirmed", default=False)
    arms_judged: Mapped[int | None]
    standing: Mapped[str | None]
    is_overrun_told: Mapped[bool] = mapped_column(default=False, server_default=false())
    judge_after: Mapped[int | None]
    """While the sheet waits to be judged, the ledger entry after which it began to."""
    to_score: Mapped[list[Any] | None]
    """The ids of the runs whose models go on to the fresh slice."""
    staged_at: Mapped[datetime]
    changed_at: Mapped[datetime]
    cost: Mapped[dict[str, Any]]
    question: Mapped[str]
    repeats: Mapped[list[Any] | None] = mapped_column(deferred=True)
    """The earlier runs that it repeats, as they stood when its own began."""

    @validates("state")
    def _move(self, _: str, state: str) -> str:
        return checked_move(SHEET_MOVES, f"the sheet {self.name}", self.state, state)


class Revision(Base):
    __tablename__ = "revisions"
    sheet: Mapped[SheetKey]
    number: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str]
    author: Mapped[str]
    reason: Mapped[str | None]
    at: Mapped[datetime]
    canonical: Mapped[str]
    written: Mapped[str | None]
    """The file as it was staged, with any keys that it inherits. Release 0.1.0 kept none."""
    fitness: Mapped[dict[str, Any]]


class Tag(Base):
    __tablename__ = "tags"
    sheet: Mapped[SheetKey]
    tag: Mapped[str] = mapped_column(primary_key=True, index=True)


class ArmSetting(Base):
    """The current revision's configs, a row for each value, for searching."""

    __tablename__ = "arm_settings"
    __table_args__ = (Index(None, "setting", "sheet", "arm"),)
    sheet: Mapped[SheetKey]
    arm: Mapped[Key]
    setting: Mapped[str] = mapped_column(
        Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True
    )
    """As `search.stored_form` gives it, and ordered by its bytes on both databases."""


class Review(Base):
    __tablename__ = "reviews"
    __table_args__ = (_partial("an_invite_reviews_once", "reviewer", "invited_by IS NOT NULL", unique=True),)
    id: Mapped[Serial]
    sheet: Mapped[SheetName] = mapped_column(index=True)
    revision: Mapped[int]
    digest: Mapped[str]
    reviewer: Mapped[str]
    invited_by: Mapped[str | None]
    verdict: Mapped[str]
    measures: Mapped[str]
    computable: Mapped[str]
    reachable: Mapped[str]
    timely: Mapped[str]
    at: Mapped[datetime]
    entry_hash: Mapped[str]


class Release(Base):
    __tablename__ = "releases"
    __table_args__ = (_partial("a_sheet_is_released_once", "sheet", "voided IS NULL", unique=True),)
    id: Mapped[Serial]
    sheet: Mapped[SheetName]
    nonce: Mapped[Unique]
    signed: Mapped[str]
    by: Mapped[str]
    at: Mapped[datetime]
    entry: Mapped[int]
    expires: Mapped[datetime]
    used_at: Mapped[datetime | None]
    voided: Mapped[str | None]


class Hold(Base):
    """Active holds only; the ledger remembers the others."""

    __tablename__ = "holds"
    name: Mapped[Key]
    tag: Mapped[str]
    reason: Mapped[str | None]
    placed_by: Mapped[str]
    placed_at: Mapped[datetime]
    entry: Mapped[int]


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
        *_listed_by("sheet", "status", "lab", "verdict", "dataset", "configuration"),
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


class PassingFile(Base):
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


class Judgement(Base):
    """A verdict with each rule's result, kept so that reading a sheet recomputes nothing."""

    __tablename__ = "judgements"
    entry: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    sheet: Mapped[SheetName] = mapped_column(index=True)
    judgement: Mapped[str]
