"""What the ledger shows of whether a sheet's data is fresh. It has the overlaps, but not the rows."""

from keepgate.freshness import is_spent, was_trained_on
from keepgate.sheet.model import Sheet
from keepgate.verify.state import Replay, require


def require_unshown(state: Replay, digest: str) -> None:
    overlaps = state.overlaps.get(digest) or []
    opened = {each.other for each in overlaps if state.opened_slices.get(each.other)}
    require(not is_spent(digest, overlaps, opened), "labs could have read the slice in another split")


def require_fresh_slice(state: Replay, sheet: Sheet, digest: str | None) -> None:
    """When the owner signs for it."""
    if digest and not sheet.rehearsal:
        require_unshown(state, digest)
        is_known = not state.was_restored or sheet.dataset_digest in state.vouched
        require(is_known, "the dataset was added after a restore, and the owner has not vouched for it")


def require_fresh_ancestors(state: Replay, sheet: Sheet) -> None:
    """Once the start models are known to be on record, as then is every model before them."""
    for arm in (arm for arm in map(sheet.arm, sheet.arms) if arm.start):
        trainings, start = set(), arm.start
        while start and (history := state.histories.get(start.sheet)):
            trainings.add(state.dataset(history.sheet).manifest.training.file)
            start = history.sheet.arm(start.arm).start
        for split in state.dataset(sheet).manifest.unsealed:
            is_seen = was_trained_on(split.file, state.overlaps.get(split.file) or (), trainings)
            require(not is_seen, f"arm {arm.name} starts from a model that has trained on held-out data")
