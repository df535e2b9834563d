"""The owner's inbox: what waits, for how long, at what cost, and what it unblocks."""

from collections import defaultdict

from sqlalchemy import bindparam, func, select

from keepgate_service.context import Db
from keepgate_service.fields import Answer
from keepgate_service.models import StagedSheet
from keepgate_service.pods.places import list_pods
from keepgate_service.releases.holds import holds_over
from keepgate_service.runs.queue import retryable
from keepgate_service.sheets.schemas import SheetSummary
from keepgate_service.states import UNSTARTED, SheetState
from keepgate_service.store.sheets import release_of
from keepgate_service.views.holds import HoldWithReach, list_holds
from keepgate_service.views.sheets import summary_of
from keepgate_service.views.waiting import Need, Wait, waits_of

# Of each state, those that have waited longest. The sheet list pages through the rest.
MOST_OF_A_STATE = 25
STATES = (
    SheetState.FIT,
    SheetState.STAGED,
    SheetState.NOT_FIT,
    SheetState.RELEASED,
    SheetState.RUNNING,
    SheetState.CONFIRMING,
)

_PLACE = (
    func.row_number()
    .over(partition_by=StagedSheet.state, order_by=(StagedSheet.changed_at, StagedSheet.id))
    .label("place")
)
_QUEUES = select(StagedSheet.id, _PLACE).where(StagedSheet.state.in_(STATES)).subquery()
_LISTED = (
    select(StagedSheet)
    .join(_QUEUES, _QUEUES.c.id == StagedSheet.id)
    .where(_QUEUES.c.place <= MOST_OF_A_STATE)
)
_RETRYABLE = select(StagedSheet).where(retryable()).order_by(StagedSheet.id.desc()).limit(MOST_OF_A_STATE)
_FOLLOWERS = (
    select(StagedSheet.after, StagedSheet.name)
    .where(StagedSheet.after.in_(bindparam("names")), StagedSheet.state.in_(UNSTARTED))
    .order_by(StagedSheet.id)
)
_COUNTS = (
    select(StagedSheet.state, func.count()).where(StagedSheet.state.in_(STATES)).group_by(StagedSheet.state)
)


class Waiting(SheetSummary):
    needs: Need
    waiting: str
    waiting_seconds: float
    unblocks: list[str]
    held_by: list[str]


class Inbox(Answer):
    items: list[Waiting]
    counts: dict[str, int]
    running: list[SheetSummary]
    holds: list[HoldWithReach]
    idle_pods: list[str]


def _held_by(db: Db, sheet: StagedSheet) -> list[str]:
    return [hold.name for hold in holds_over(db, sheet, release_of(db, sheet.name)) if hold.blocks]


def inbox(db: Db) -> Inbox:
    sheets = sorted(
        db.scalars(_LISTED), key=lambda sheet: (STATES.index(sheet.state), sheet.changed_at, sheet.id)
    )
    waits = [(sheet, wait) for sheet, wait in zip(sheets, waits_of(db, sheets), strict=True) if wait]
    for sheet in db.scalars(_RETRYABLE):
        waits.append((sheet, Wait("retry", "some of its work failed three times; the owner may retry it")))

    holds, unblocks = list_holds(db), defaultdict(list)
    for after, name in db.ask(_FOLLOWERS, names=[sheet.name for sheet, _ in waits]):
        unblocks[after].append(name)
    items = [
        Waiting(
            **summary_of(sheet),
            needs=wait.needs,
            waiting=wait.why,
            waiting_seconds=(db.now - sheet.changed_at).total_seconds(),
            unblocks=unblocks[sheet.name],
            held_by=_held_by(db, sheet) if holds else [],
        )
        for sheet, wait in waits
    ]
    return Inbox(
        items=items,
        counts=dict(db.ask(_COUNTS).all()),
        running=[sheet for sheet in sheets if sheet.state in (SheetState.RUNNING, SheetState.CONFIRMING)],
        holds=holds,
        idle_pods=[pod.name for pod in list_pods(db).items if pod.idle],
    )
