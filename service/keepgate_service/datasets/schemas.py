"""What readers are told about a dataset. Of a sealed slice that is only its digest, size and state."""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from keepgate.manifest import read_manifest
from keepgate.records import baseline_scores
from keepgate_service.context import Db
from keepgate_service.models import Dataset
from keepgate_service.store.datasets import panel_baselines
from keepgate_service.store.slices import SliceState, slice_states


class SliceView(BaseModel):
    digest: str
    rows: int
    state: SliceState


class DatasetView(BaseModel):
    name: str
    digest: str = Field(description="The SHA-256 of the manifest's canonical JSON.")
    kind: str
    added_by: str
    added_at: datetime
    manifest: dict[str, Any]
    outline: dict[str, str] = Field(description="What the data is, as headings and lines to show.")
    sizes: dict[str, str] = Field(description="The same, for the splits that labs can read.")
    vocabulary: int | None = Field(description="Of a text.")
    training_rows: int
    rows: int = Field(description="Of the development panel, which the baselines are scored on.")
    baselines: dict[str, dict[str, int | float]]
    subsets: dict[str, int] = Field(description="The rows that each has in the panel.")
    slices: list[SliceView]
    warnings: list[str]


class AddedDataset(DatasetView):
    duplicates: int = Field(description="Copies: a text's are dropped, and a table's kept in one split.")
    left_out: dict[str, int] = Field(description="How many documents or rows were left out, by the cause.")


def describe(db: Db, dataset: Dataset) -> DatasetView:
    manifest = read_manifest(dataset.manifest)
    scores = baseline_scores(panel_baselines(db, manifest))
    baselines = {
        name: {metric: json.loads(str(scores[name].metrics[metric])) for metric in metrics}
        for name, metrics in manifest.terms.baselines.items()
    }
    sizes = next(iter(scores.values())).metrics
    return DatasetView(
        name=dataset.name,
        digest=dataset.digest,
        kind=manifest.kind,
        added_by=dataset.added_by,
        added_at=dataset.added_at,
        manifest=json.loads(dataset.manifest),
        outline=manifest.outline,
        sizes={
            "Training": manifest.training.size,
            "Panel": manifest.panel.size,
            "Practice": manifest.practice.size if manifest.practice else "none",
        },
        vocabulary=manifest.vocabulary,
        training_rows=manifest.training.rows,
        rows=manifest.panel.rows,
        baselines=dict(sorted(baselines.items(), key=lambda pair: pair[1][manifest.terms.main])),
        subsets={name: int(sizes[f"rows[{name}]"]) for name in manifest.terms.subsets or ()},
        slices=[
            SliceView(digest=split.file, rows=split.rows, state=state)
            for split, state in zip(manifest.sealed, slice_states(db, dataset), strict=True)
        ],
        warnings=list(manifest.warnings),
    )
