"""What differs between two sheets."""

from keepgate.sheet.diff import Change, diff_sheets
from keepgate_service.context import Db
from keepgate_service.fields import Answer
from keepgate_service.store.sheets import definition_of, find_sheet


class Comparison(Answer):
    old: str
    new: str
    changes: list[Change]


def compare(db: Db, old: str, new: str) -> Comparison:
    """Each at its latest revision. That their names differ goes without saying."""
    before, after = (definition_of(db, find_sheet(db, name)) for name in (old, new))
    return Comparison(
        old=old, new=new, changes=[each for each in diff_sheets(before, after) if each.key != "name"]
    )
