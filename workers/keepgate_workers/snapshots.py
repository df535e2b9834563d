"""Snapshots are made after the release, so they cannot be signed. A first line ties each to its run."""

import shutil
from pathlib import Path

from keepgate.canonical import canonical_json
from keepgate.signing import Release
from keepgate_workers.claim_checks import Refused
from keepgate_workers.task import File


def snapshot_label(release: Release, arm: str, seed: int, step: int) -> bytes:
    label = {
        "format": 1,
        "digest": release.digest,
        "nonce": release.nonce,
        "arm": arm,
        "seed": seed,
        "step": step,
    }
    return canonical_json(label) + b"\n"


def with_label(label: bytes, state: File) -> File:
    """A file is replaced by a labelled copy."""
    if isinstance(state, bytes):
        return label + state
    labelled = state.with_suffix(".labelled")
    with state.open("rb") as source, labelled.open("wb") as target:
        target.write(label)
        shutil.copyfileobj(source, target)
    state.unlink()
    return labelled


def without_label(label: bytes, labelled: Path) -> Path:
    state = labelled.with_suffix(".state")
    with labelled.open("rb") as source, state.open("wb") as target:
        if source.read(len(label)) != label:
            raise Refused("its snapshot was made by another run")
        shutil.copyfileobj(source, target)
    labelled.unlink()
    return state
