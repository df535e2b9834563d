"""Snapshots are made after the release, so they cannot be signed. A first line ties each to its run.

That line also names the claim. Files are stored by content, so two attempts would otherwise share a snapshot,
and the service would remove the one that counts along with the one that came late.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from keepgate.canonical import canonical_json
from keepgate.protocol import LONGEST_LABEL
from keepgate.signing import Release
from keepgate_workers.claim_checks import Refused
from keepgate_workers.task import File


def snapshot_label(release: Release, arm: str, seed: int, step: int) -> dict[str, Any]:
    return {
        "format": 1,
        "digest": release.digest,
        "nonce": release.nonce,
        "arm": arm,
        "seed": seed,
        "step": step,
    }


def with_label(label: dict[str, Any], claim: str, state: File) -> File:
    """A file is replaced by a labelled copy."""
    line = canonical_json(label | {"claim": claim}) + b"\n"
    if isinstance(state, bytes):
        return line + state
    labelled = state.with_suffix(".labelled")
    with state.open("rb") as source, labelled.open("wb") as target:
        target.write(line)
        shutil.copyfileobj(source, target)
    state.unlink()
    return labelled


def _says(line: bytes, label: dict[str, Any]) -> bool:
    with suppress(ValueError, AttributeError):
        return bool(label.items() <= json.loads(line).items())
    return False


def without_label(label: dict[str, Any], labelled: Path) -> Path:
    state = labelled.with_suffix(".state")
    with labelled.open("rb") as source, state.open("wb") as target:
        if not _says(source.readline(LONGEST_LABEL), label):
            raise Refused("its snapshot was made by another run")
        shutil.copyfileobj(source, target)
    labelled.unlink()
    return state
