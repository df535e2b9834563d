"""What readers are told about a dataset. Of a sealed slice that is only its digest, size and state."""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from keepgate_service.context import Db
from keepgate_service.models import Dataset
from keepgate_service.store.datasets import manifest_of
from keepgate_service.store.slices import State, slice_states

from .recipe import BASELINES


class Baseline(BaseModel):
    top1: int
    top8: int


class SliceView(BaseModel):
    digest: str
    rows: int
    state: State


class DatasetView(BaseModel):
    name: str
    digest: str = Field(description="The SHA-256 of the manifest's canonical JSON.")
    added_by: str
    added_at: datetime
    manifest: dict[str, Any]
    vocabulary: int
    training_rows: int
    rows: int = Field(description="Of the development panel, which the baselines are scored on.")
    baselines: dict[str, Baseline]
    slices: list[SliceView]


class AddedDataset(DatasetView):
    duplicates: int = Field(description="Documents dropped as copies of earlier ones.")


def describe(db: Db, dataset: Dataset) -> DatasetView:
    manifest = manifest_of(dataset)
    scores = json.loads(db.service.blobs.read(manifest["panel"]["baselines"]))
    return DatasetView(
        name=dataset.name,
        digest=dataset.digest,
        added_by=dataset.added_by,
        added_at=dataset.added_at,
        manifest=manifest,
        vocabulary=manifest["vocabulary"],
        training_rows=manifest["training"]["rows"],
        rows=manifest["panel"]["rows"],
        baselines={name: Baseline.model_validate(scores[name]) for name in BASELINES},
        slices=[
            SliceView(digest=split["file"], rows=split["rows"], state=state)
            for split, state in zip(manifest["sealed"], slice_states(db, manifest), strict=True)
        ],
    )
