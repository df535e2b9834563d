"""Finding datasets."""

import json
from typing import Any

from sqlalchemy import select

from keepgate_service.context import Db
from keepgate_service.errors import Conflict
from keepgate_service.models import Dataset
from keepgate_service.store.missing import not_found


def find_dataset(db: Db, name: str) -> Dataset:
    if dataset := db.scalar(select(Dataset).where(Dataset.name == name)):
        return dataset
    raise not_found(db, "dataset", name, select(Dataset.name).order_by(Dataset.id.desc()))


def require_unused_name(db: Db, name: str) -> None:
    if db.scalar(select(Dataset.id).where(Dataset.name == name)):
        raise Conflict(
            f"a dataset called {name} exists and never changes; choose another name", "dataset_exists"
        )


def manifest_of(dataset: Dataset) -> dict[str, Any]:
    return dict(json.loads(dataset.manifest))


def unsealed_splits(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    return [split for split in (manifest["panel"], manifest["practice"]) if split]
