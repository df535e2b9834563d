"""The owner's inbox: what waits, for how long, at what cost, and what it unblocks."""

from collections import defaultdict

from sqlalchemy import func, select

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
    waits: list[tuple[StagedSheet, Wait]] = []
    running = []
    for state in STATES:
        oldest = (
            select(StagedSheet)
            .where(StagedSheet.state == state)
            .order_by(StagedSheet.changed_at, StagedSheet.id)
        )
        sheets = db.scalars(oldest.limit(MOST_OF_A_STATE)).all()
        for sheet, wait in zip(sheets, waits_of(db, sheets), strict=True):
            if wait:
                waits.append((sheet, wait))
            if state in (SheetState.RUNNING, SheetState.CONFIRMING):
                running.append(SheetSummary.model_validate(sheet))
    for sheet in db.scalars(
        select(StagedSheet).where(retryable()).order_by(StagedSheet.id.desc()).limit(MOST_OF_A_STATE)
    ):
        waits.append((sheet, Wait("retry", "some of its work failed three times; the owner may retry it")))

    holds, unblocks = list_holds(db), defaultdict(list)
    followers = StagedSheet.after.in_([sheet.name for sheet, _ in waits]), StagedSheet.state.in_(UNSTARTED)
    for after, name in db.execute(
        select(StagedSheet.after, StagedSheet.name).where(*followers).order_by(StagedSheet.id)
    ):
        unblocks[after].append(name)
    items = [
        Waiting(
            **dict(SheetSummary.model_validate(sheet)),
            needs=wait.needs,
            waiting=wait.why,
            waiting_seconds=(db.now - sheet.changed_at).total_seconds(),
            unblocks=unblocks[sheet.name],
            held_by=_held_by(db, sheet) if holds else [],
        )
        for sheet, wait in waits
    ]
    counts = db.execute(
        select(StagedSheet.state, func.count())
        .where(StagedSheet.state.in_(STATES))
        .group_by(StagedSheet.state)
    )
    return Inbox(
        items=items,
        counts=dict(counts.all()),
        running=running,
        holds=holds,
        idle_pods=[pod.name for pod in list_pods(db).items if pod.idle],
    )
