"""Finding datasets."""

import json
from typing import Any

from sqlalchemy import select

from keepgate_service.context import Db
from keepgate_service.errors import Conflict, NotFound
from keepgate_service.models import Dataset


def find_dataset(db: Db, name: str) -> Dataset:
    if dataset := db.scalar(select(Dataset).where(Dataset.name == name)):
        return dataset
    raise NotFound(f"there is no dataset called {name}; `keepgate dataset list` shows those that there are")


def require_unused_name(db: Db, name: str) -> None:
    if db.scalar(select(Dataset.id).where(Dataset.name == name)):
        raise Conflict(
            f"a dataset called {name} exists and never changes; choose another name", "dataset_exists"
        )


def manifest_of(dataset: Dataset) -> dict[str, Any]:
    return dict(json.loads(dataset.manifest))


def unsealed_splits(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    return [split for split in (manifest["panel"], manifest["practice"]) if split]
