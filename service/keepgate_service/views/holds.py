"""What each hold covers. One on a mistyped tag would otherwise look as if it were in force."""

from pydantic import Field
from sqlalchemy import func, select

from keepgate.wording import nearest
from keepgate_service.context import Db
from keepgate_service.models import StagedSheet, Tag
from keepgate_service.releases.holds import EVERYTHING, HoldView, active_holds
from keepgate_service.states import SheetState
from keepgate_service.store.missing import MOST_SUGGESTED


class HoldWithReach(HoldView):
    covers: int = Field(description="How many sheets that have not ended it applies to.")
    warning: str | None = Field(description="Why a hold on a tag covers nothing.")


def with_reach(db: Db, hold: HoldView) -> HoldWithReach:
    open_sheets = select(func.count()).where(
        StagedSheet.state.not_in((SheetState.DECIDED, SheetState.WITHDRAWN))
    )
    if hold.tag.casefold() == EVERYTHING:
        return HoldWithReach(**dict(hold), covers=db.scalar(open_sheets), warning=None)
    tagged = select(Tag.sheet).where(func.lower(Tag.tag) == hold.tag.lower())
    covers = db.scalar(open_sheets.where(StagedSheet.name.in_(tagged)))
    return HoldWithReach(**dict(hold), covers=covers, warning=None if covers else _why_nothing(db, hold.tag))


def _why_nothing(db: Db, tag: str) -> str:
    known = db.scalars(select(Tag.tag).distinct().order_by(Tag.tag).limit(MOST_SUGGESTED)).all()
    if tag.casefold() in map(str.casefold, known):
        return f"it covers nothing: every sheet tagged `{tag}` has ended"
    return f"it covers nothing: no sheet is tagged `{tag}`; {nearest(tag, [*known, EVERYTHING])}"


def list_holds(db: Db) -> list[HoldWithReach]:
    return [with_reach(db, hold) for hold in active_holds(db)]
