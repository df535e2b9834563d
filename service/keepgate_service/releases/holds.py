"""Named holds, and the tags that they are put on."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import select

from keepgate.entries.releases import HoldLifted, HoldPlaced
from keepgate.entries.sheets import Tagged
from keepgate_service.context import Db
from keepgate_service.errors import Conflict, NotFound
from keepgate_service.fields import Answer, Body, Name, Text
from keepgate_service.models import Hold, Release, StagedSheet, Tag
from keepgate_service.states import LIVE
from keepgate_service.store import keys
from keepgate_service.store.accounts import Caller
from keepgate_service.store.ledger import append
from keepgate_service.store.sheets import find_sheet, tags_of

EVERYTHING = "all"
_ACTIVE = select(*Hold.__table__.columns).order_by(Hold.entry)


class NewHold(Body):
    name: Name
    tag: Name
    reason: Text | None = None


class HoldView(Answer):
    name: str
    tag: str
    reason: str | None
    placed_by: str
    placed_at: datetime


class HoldOverSheet(HoldView):
    applies: bool = False
    waived: bool = False

    @property
    def blocks(self) -> bool:
        return self.applies and not self.waived


def active_holds(db: Db) -> list[HoldView]:
    return [HoldView.model_validate(hold) for hold in db.ask(_ACTIVE)]


def holds_over(db: Db, sheet: StagedSheet, release: Release | None) -> list[HoldOverSheet]:
    """Every active hold, with what it means for this sheet."""
    holds = db.ask(_ACTIVE).all()
    if not holds:
        return []
    tags = {tag.casefold() for tag in (EVERYTHING, *tags_of(db, sheet.name))}
    signed = release and keys.genuine_release(release.signed, keys.current(db))
    views = []
    for hold in holds:
        view = HoldOverSheet.model_validate(hold)
        view.applies = hold.tag.casefold() in tags
        # The owner waived the hold of that name that stood then, not one that was placed later.
        view.waived = bool(release and signed and hold.name in signed.waived and hold.entry < release.entry)
        views.append(view)
    return views


def place_hold(db: Db, caller: Caller, new: NewHold) -> HoldView:
    caller.require("owner")
    if db.get(Hold, new.name):
        raise Conflict(f"a hold called {new.name} is in place already; choose another name", "hold_exists")
    entry = append(db, caller.name, None, HoldPlaced(**new.model_dump()))
    hold = Hold(**new.model_dump(), placed_by=caller.name, placed_at=db.now, entry=entry.seq)
    db.add(hold)
    return HoldView.model_validate(hold)


def lift_hold(db: Db, unlocked: keys.Unlocked, name: str) -> HoldView:
    keys.still_current(db, unlocked)
    hold = db.get(Hold, name)
    if hold is None:
        raise NotFound(f"there is no hold called {name}; `keepgate hold list` shows those in place")
    db.delete(hold)
    append(db, unlocked.caller.name, None, HoldLifted(name=name))
    for device in db.scalars(select(StagedSheet.device).where(StagedSheet.state.in_(LIVE)).distinct()):
        db.wake(device)
    return HoldView.model_validate(hold)


def add_tags(db: Db, name: str, tags: Collection[str]) -> dict[str, list[str]]:
    """Tag a sheet and its descendants, and say what each gained. No tag comes off: that would lift a hold."""
    gained, names = {}, [name] if tags else []
    while names:
        name = names.pop()
        if new := sorted(set(tags).difference(tags_of(db, name))):
            gained[name] = new
            db.add_all(Tag(sheet=name, tag=tag) for tag in new)
            names += db.scalars(select(StagedSheet.name).where(StagedSheet.parent == name))
    return gained


def tag_sheet(db: Db, caller: Caller, name: str, tags: list[str]) -> StagedSheet:
    caller.require("owner")
    sheet = find_sheet(db, name)
    for tagged, new in add_tags(db, name, tags).items():
        append(db, caller.name, tagged, Tagged(tags=new))
    return sheet
