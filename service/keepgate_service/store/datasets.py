"""Finding datasets."""

from sqlalchemy import bindparam, select

from keepgate.manifest import Manifest, read_manifest
from keepgate.records import baseline_scores
from keepgate.sheet.datasets import DatasetFacts
from keepgate_service.context import Db, once_per_transaction
from keepgate_service.errors import Conflict
from keepgate_service.models import Dataset
from keepgate_service.store.missing import not_found

_DATASET = select(Dataset).where(Dataset.name == bindparam("name"))


@once_per_transaction
def find_dataset(db: Db, name: str) -> Dataset:
    if found := db.peek(_DATASET, name=name):
        return found[0]
    raise not_found(db, "dataset", name, select(Dataset.name).order_by(Dataset.id.desc()))


def require_unused_name(db: Db, name: str) -> None:
    if db.scalar(select(Dataset.id).where(Dataset.name == name)):
        raise Conflict(
            f"a dataset called {name} exists and never changes; choose another name", "dataset_exists"
        )


def manifest_of(dataset: Dataset) -> Manifest:
    return read_manifest(dataset.manifest)


def manifest_for(db: Db, dataset: str) -> Manifest:
    return manifest_of(find_dataset(db, dataset))


def panel_baselines(db: Db, manifest: Manifest) -> str:
    return db.service.blobs.read(manifest.panel.baselines).decode()


def facts_of(db: Db, dataset: Dataset) -> DatasetFacts:
    """What a sheet is pinned to, and assessed on."""
    manifest = manifest_of(dataset)
    return DatasetFacts(
        digest=dataset.digest,
        vocabulary=manifest.vocabulary,
        training_rows=manifest.training.rows,
        panel_rows=manifest.panel.rows,
        baselines=baseline_scores(panel_baselines(db, manifest)),
        terms=manifest.terms,
        panel_units=manifest.panel.units,
        slice_units=min((split.units for split in manifest.sealed), default=None),
        warnings=manifest.warnings,
        has_tokenizer=manifest.tokenizer is not None,
    )
