"""Reserving and spending sealed slices.

A slice is known by its documents, not by its dataset or its token ids. Adding the same text again, under
another name, with another vocabulary or with more lines, gives slices that overlap the old ones, and those
share their fate. Every function that writes runs under the writer lock.
"""

from typing import Any, Literal

from sqlalchemy import delete, exists, func, insert, select
from sqlalchemy.orm import aliased

from keepgate_service.context import Db
from keepgate_service.errors import Conflict
from keepgate_service.models import Dataset, SealedDocument, SliceUse
from keepgate_service.store.datasets import manifest_of, unsealed_splits

State = Literal["sealed", "reserved", "spent"]

# Unrelated corpora share a stock line here and there, so two slices overlap only if they share one in this
# many of the smaller one's documents.
OVERLAP_SHARE = 20
# Marks a panel or a practice slice. Labs tune on those, so a sealed slice that overlaps one is not fresh.
UNSEALED = "unsealed:"


def _unsealed_key(split: dict[str, Any]) -> str:
    return f"{UNSEALED}{split['file'][:32]}"


def remember_documents(db: Db, manifest: dict[str, Any], fingerprints: list[list[int]]) -> None:
    """Record what the panel, the practice slice and each sealed slice are made of."""
    keys = [_unsealed_key(split) for split in unsealed_splits(manifest)]
    for key, documents in zip(
        keys + [split["file"] for split in manifest["sealed"]], fingerprints, strict=True
    ):
        if not db.scalar(select(SealedDocument.slice).where(SealedDocument.slice == key).limit(1)):
            db.execute(
                insert(SealedDocument), [{"slice": key, "fingerprint": each} for each in set(documents)]
            )


def holds_out_training_of(db: Db, ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """Whether ours is their corpus split again with more rows, which it took from their training split."""
    if ours["training"] == theirs["training"] or ours["panel"]["rows"] <= theirs["panel"]["rows"]:
        return False
    larger, smaller = (
        select(SealedDocument.fingerprint).where(SealedDocument.slice == _unsealed_key(manifest["panel"]))
        for manifest in (ours, theirs)
    )
    return not db.scalar(select(smaller.except_(larger).exists()))


def slice_states(db: Db, manifest: dict[str, Any]) -> list[State]:
    return [_state(db, split) for split in manifest["sealed"]]


def _state(db: Db, split: dict[str, Any]) -> State:
    mine, theirs = aliased(SealedDocument), aliased(SealedDocument)
    overlaps = (
        select(theirs.slice, func.count())
        .join(mine, mine.fingerprint == theirs.fingerprint)
        .where(mine.slice == split["file"])
        .where(theirs.slice.startswith(UNSEALED) | exists().where(SliceUse.slice == theirs.slice))
        .group_by(theirs.slice)
    )
    state: State = "sealed"
    for other, shared in db.execute(overlaps).all():
        if shared * OVERLAP_SHARE >= min(_size(db, split["file"]), _size(db, other)):
            use = db.get(SliceUse, other)
            if not use or use.opened_at:
                return "spent"
            state = "reserved"
    return state


def _size(db: Db, key: str) -> int:
    return db.execute(select(func.count()).where(SealedDocument.slice == key)).scalar_one()


def reserve_slice(db: Db, dataset: Dataset, sheet: str) -> dict[str, Any]:
    """Set the first free slice aside for a sheet, and return its entry in the manifest."""
    manifest = manifest_of(dataset)
    states = slice_states(db, manifest)
    if "sealed" not in states:
        why = (
            f"{states.count('spent')} spent and {states.count('reserved')} reserved, counting those of "
            "other datasets of the same text"
            if states
            else "it has too few documents or files to seal any"
        )
        raise Conflict(
            f"the dataset {dataset.name} has no fresh slice left ({why}); add a dataset of new text, "
            "or amend the sheet to do without `fresh` rules",
            "no_fresh_slice",
        )
    entry: dict[str, Any] = manifest["sealed"][states.index("sealed")]
    db.add(SliceUse(slice=entry["file"], sheet=sheet))
    db.flush()
    return entry


def free_slice(db: Db, sheet: str) -> None:
    """Give back the sheet's reservation. A slice that it opened stays spent."""
    db.execute(delete(SliceUse).where(SliceUse.sheet == sheet, SliceUse.opened_at.is_(None)))


def open_slice(db: Db, sheet: str) -> bool:
    """Spend the sheet's reserved slice; False if it has none that is still unopened."""
    use = db.scalar(select(SliceUse).where(SliceUse.sheet == sheet, SliceUse.opened_at.is_(None)))
    if use:
        use.opened_at = db.now
        db.flush()
    return use is not None
