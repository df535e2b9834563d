"""Reserving and spending sealed slices, by the rule in `keepgate.freshness`.

Slices of different datasets that hold the same rows share their fate. Every function that writes runs under
the writer lock.
"""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import Select, bindparam, delete, select, union

from keepgate.freshness import Overlap, is_much, is_spent
from keepgate.ledger import Kind
from keepgate.manifest import Manifest, read_manifest
from keepgate_service.context import Db, once_per_read
from keepgate_service.errors import Conflict
from keepgate_service.models import Dataset, LedgerEntry, SliceUse, SplitOverlap, Vouch

SliceState = Literal["sealed", "unvouched", "reserved", "spent"]

_OVERLAPS = select(*SplitOverlap.__table__.columns)
_OF_SPLIT = _OVERLAPS.where(SplitOverlap.split == bindparam("file"))
_EITHER_WAY = _OVERLAPS.where(
    SplitOverlap.split.in_(bindparam("files")) | SplitOverlap.other.in_(bindparam("files"))
)
_OF_RESERVED = _OVERLAPS.where(
    SplitOverlap.other == bindparam("file"),
    SplitOverlap.split.in_(select(SliceUse.slice).where(SliceUse.opened_at.is_(None))),
)
_IN_USE = select(SliceUse.slice).where(SliceUse.slice.in_(bindparam("files")))
_OPENED = _IN_USE.where(SliceUse.opened_at.is_not(None))
_FREE = delete(SliceUse).where(SliceUse.sheet == bindparam("name"), SliceUse.opened_at.is_(None))
_MANIFESTS = select(Dataset.name, Dataset.manifest).order_by(Dataset.id)
_A_RESTORE = select(LedgerEntry.seq).where(LedgerEntry.kind == Kind.RESTORED).limit(1)


def remember_overlaps(db: Db, overlaps: Sequence[Overlap]) -> None:
    stored = db.scalars(select(SplitOverlap).where(SplitOverlap.split.in_({each.split for each in overlaps})))
    known = {(row.split, row.other, row.is_readable): row for row in stored}
    for overlap in overlaps:
        if row := known.get(key := (overlap.split, overlap.other, overlap.is_readable)):
            row.shared = max(row.shared, overlap.shared)
        else:
            db.add(known.setdefault(key, SplitOverlap(**dict(overlap))))
    db.flush()


def overlaps_of(db: Db, split: str) -> list[Overlap]:
    return _overlaps(db, _OF_SPLIT, file=split)


def _overlaps(db: Db, query: Select[*tuple[Any, ...]], **values: object) -> list[Overlap]:
    return [Overlap.model_validate(row, from_attributes=True) for row in db.ask(query, **values)]


def overlapping_panels(db: Db, manifest: Manifest) -> list[str]:
    """The datasets whose panel holds much of this one, or this one much of it. That includes its own."""
    return _sharing(db, manifest.panel.file, ())


def sharing_held_out(db: Db, manifest: Manifest) -> list[str]:
    """Those, and the datasets that share much of a sealed slice with this one."""
    return _sharing(db, manifest.panel.file, tuple(split.file for split in manifest.sealed))


@once_per_read
def _sharing(db: Db, panel: str, sealed: tuple[str, ...]) -> list[str]:
    found = _overlaps(db, _EITHER_WAY, files=[panel, *sealed])
    pairs = [{each.split, each.other} for each in found if is_much([each])]
    panels, slices = (ours.union(*(pair for pair in pairs if pair & ours)) for ours in ({panel}, set(sealed)))
    files = panels | slices

    def shares(theirs: Manifest) -> bool:
        return theirs.panel.file in panels or any(split.file in slices for split in theirs.sealed)

    stored = db.ask(_MANIFESTS)
    return [
        name for name, text in stored if any(file in text for file in files) and shares(read_manifest(text))
    ]


_TOUCHED = union(
    *(
        select(column).where(column.in_(bindparam("files")))
        for column in (SliceUse.slice, SplitOverlap.split, SplitOverlap.other)
    )
)


def slice_states(db: Db, dataset: Dataset) -> list[SliceState]:
    free: SliceState = "unvouched" if needs_vouching(db, dataset) else "sealed"
    files = [split.file for split in read_manifest(dataset.manifest).sealed]
    # Most slices overlap nothing and are unused, which one query can show for all of them.
    touched = set(db.ask(_TOUCHED, files=files).scalars())
    return [(file in touched and _use_of(db, file)) or free for file in files]


def spent_slices(db: Db, manifest: Manifest) -> frozenset[str]:
    return frozenset(split.file for split in manifest.sealed if _is_spent(db, split.file))


def needs_vouching(db: Db, dataset: Dataset) -> bool:
    """A restored lab cannot know what labs were shown, or which slices were opened, after its backup."""
    was_restored = db.ask(_A_RESTORE).scalar()
    return was_restored is not None and db.get(Vouch, dataset.digest) is None


def _use_of(db: Db, split: str) -> SliceState | None:
    """A slice counts as reserved if it and one that is reserved could not both be opened."""
    if _is_spent(db, split):
        return "spent"
    overlaps = overlaps_of(db, split)
    if is_spent(split, overlaps, _in_use(db, split, overlaps)):
        return "reserved"
    for rival in _overlaps(db, _OF_RESERVED, file=split):
        theirs = overlaps_of(db, rival.split)
        if is_spent(rival.split, theirs, _in_use(db, split, theirs) - {rival.split} | {split}):
            return "reserved"
    return None


def _is_spent(db: Db, split: str) -> bool:
    overlaps = overlaps_of(db, split)
    return is_spent(split, overlaps, _in_use(db, split, overlaps, _OPENED))


def _in_use(db: Db, split: str, overlaps: list[Overlap], uses: Select[str] = _IN_USE) -> set[str]:
    return set(db.ask(uses, files=[split, *(each.other for each in overlaps)]).scalars())


def reserve_slice(db: Db, dataset: Dataset, sheet: str) -> str:
    """Set the first free slice aside for a sheet, and give its file."""
    states = slice_states(db, dataset)
    if "unvouched" in states:
        raise Conflict(
            f"the dataset {dataset.name} was added after a restore, so the lab cannot know whether its "
            f"slices were seen before; if they were not, say so with `keepgate dataset vouch {dataset.name}`",
            "unvouched",
        )
    if "sealed" not in states:
        why = (
            f"{states.count('spent')} spent and {states.count('reserved')} reserved, counting those of "
            "other datasets with the same rows"
            if states
            else "it is too small, or was given none to seal"
        )
        raise Conflict(
            f"the dataset {dataset.name} has no fresh slice left ({why}); add a dataset of new data, "
            "or do without `fresh` rules: amend the sheet, or stage a new one if its runs have begun",
            "no_fresh_slice",
        )
    file = read_manifest(dataset.manifest).sealed[states.index("sealed")].file
    db.add(SliceUse(slice=file, sheet=sheet))
    db.flush()
    return file


def free_slice(db: Db, sheet: str) -> None:
    """Give back the sheet's reservation. A slice that it opened stays spent."""
    db.ask(_FREE, name=sheet)


def has_opened_slice(db: Db, sheet: str) -> bool:
    opened = select(SliceUse.slice).where(SliceUse.sheet == sheet, SliceUse.opened_at.is_not(None))
    return db.scalar(opened) is not None


def has_usable_slice(db: Db, sheet: str) -> bool:
    """Whether the sheet has opened a slice, or has reserved one that is still fresh."""
    uses = db.scalars(select(SliceUse).where(SliceUse.sheet == sheet))
    return any(use.opened_at or not _is_spent(db, use.slice) for use in uses.all())


def open_slice(db: Db, sheet: str) -> bool:
    """Spend the sheet's reserved slice; False if it had opened it before."""
    if not has_usable_slice(db, sheet):
        raise Conflict(f"the slice of {sheet} is no longer fresh, so it stays shut", "slice_not_fresh")
    use = db.scalar(select(SliceUse).where(SliceUse.sheet == sheet, SliceUse.opened_at.is_(None)))
    if use:
        use.opened_at = db.now
        db.flush()
    return use is not None
