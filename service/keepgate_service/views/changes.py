"""What differs between two sheets, or since a review."""

from collections.abc import Sequence

from keepgate.sheet.diff import Change, diff_sheets
from keepgate.sheet.model import load_sheet
from keepgate_service.context import Db
from keepgate_service.fields import Answer
from keepgate_service.models import Revision
from keepgate_service.sheets.schemas import Diff, ReviewView
from keepgate_service.store.sheets import definition_of, find_sheet


class SheetComparison(Answer):
    old: str
    new: str
    changes: list[Change]


def compare(db: Db, old: str, new: str) -> SheetComparison:
    """Each at its latest revision. That their names differ goes without saying."""
    before, after = (definition_of(db, find_sheet(db, name)) for name in (old, new))
    return SheetComparison(
        old=old, new=new, changes=[each for each in diff_sheets(before, after) if each.key != "name"]
    )


def since_review(revisions: Sequence[Revision], reviews: Sequence[ReviewView]) -> Diff | None:
    """All that was amended since the last revision that someone reviewed, for whoever reviews this one."""
    current = revisions[-1]
    if earlier := [review.revision for review in reviews if review.revision < current.number]:
        read = revisions[max(earlier) - 1]
        changes = diff_sheets(load_sheet(read.canonical), load_sheet(current.canonical))
        return Diff(old=read.number, new=current.number, changes=changes)
    return None
