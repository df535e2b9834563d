"""What an arm's start model has been trained on, through all the models that it started from in turn."""

from collections.abc import Iterator

from keepgate.freshness import was_trained_on
from keepgate.sheet.model import Sheet
from keepgate_service.context import Db
from keepgate_service.store.datasets import manifest_for
from keepgate_service.store.sheets import definition_of, sheet_named
from keepgate_service.store.slices import overlaps_of


def ancestors(db: Db, sheet: Sheet, arm: str) -> Iterator[Sheet]:
    """The sheet that the arm starts from, the one that that arm starts from, and so on."""
    start, seen = sheet.arm(arm).start, set()
    while start and start not in seen and (staged := sheet_named(db, start.sheet)):
        seen.add(start)
        yield (earlier := definition_of(db, staged))
        start = earlier.arm(start.arm).start if start.arm in earlier.arms else None


def trained_on_held_out(db: Db, sheet: Sheet, arm: str) -> str | None:
    """The ancestor at which the arm's model had trained on much of the sheet's panel or practice slice."""
    held = manifest_for(db, sheet.dataset).unsealed
    overlaps = {split.file: overlaps_of(db, split.file) for split in held}
    trainings = set()
    for earlier in ancestors(db, sheet, arm):
        trainings.add(manifest_for(db, earlier.dataset).training.file)
        if any(was_trained_on(file, found, trainings) for file, found in overlaps.items()):
            return earlier.name
    return None
