"""Replaying datasets, and what spends their sealed slices."""

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.entries.datasets import DatasetAdded, DatasetVouched, SliceOpened
from keepgate.entries.lab import Restored
from keepgate.ledger import Entry
from keepgate.manifest import read_manifest
from keepgate.rules.verdict import runs_to_confirm
from keepgate.verify.freshness import require_unshown
from keepgate.verify.state import KnownDataset, Replay, require
from keepgate.verify.verdicts import results_of


def dataset_added(state: Replay, entry: Entry[DatasetAdded]) -> None:
    state.actor(entry, "lab")
    added = entry.data
    require(sha256_hex(canonical_json(added.manifest)) == added.digest, "the manifest has another digest")
    for digest, text in added.baselines.items():
        require(sha256_hex(text.encode()) == digest, "the baselines are not those that the manifest pins")
    state.datasets.put(
        added.digest, KnownDataset(read_manifest(added.manifest), added.baselines, entry.actor)
    )
    for overlap in added.overlaps:
        require(0 < overlap.shared <= overlap.rows, "a split shares more rows than it has, or none")
        state.overlaps.put(overlap.split, [*(state.overlaps.get(overlap.split) or ()), overlap])


def dataset_vouched(state: Replay, entry: Entry[DatasetVouched]) -> None:
    state.actor(entry, "owner")
    require(state.datasets.get(entry.data.digest), "the dataset was never added")
    state.vouched.add(entry.data.digest)


def slice_opened(state: Replay, entry: Entry[SliceOpened]) -> None:
    state.actor(entry, "worker")
    history, digest, baselines = state.history(entry), entry.data.slice, entry.data.baselines
    require(digest == history.release_in_force.slice, "this is not the slice that the owner signed for")
    require(not state.opened_slices.get(digest), "the slice had been opened before")
    require_unshown(state, digest)
    require(runs_to_confirm(history.sheet, results_of(state, entry)), "no arm would have earned a KEEP")
    pinned = {split.file: split.baselines for split in state.dataset(history.sheet).manifest.sealed}
    require(pinned.get(digest) == sha256_hex(baselines.encode()), "the baselines are not the slice's")
    state.opened_slices.put(digest, entry.hash)
    history.slice_baselines = baselines


def restored(state: Replay, entry: Entry[Restored]) -> None:
    """A slice may have been opened after the backup was taken, so a restore spends it."""
    state.service_or(entry)
    state.was_restored = True
    for digest in entry.data.slices:
        state.opened_slices.put(digest, entry.hash)
