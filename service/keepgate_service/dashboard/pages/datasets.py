"""The datasets, and each one's splits, baselines and slices."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from sqlalchemy import select

from keepgate.entries.datasets import DatasetAdded
from keepgate.ledger import Kind
from keepgate.manifest import read_manifest
from keepgate_service.dashboard.visits import Visiting
from keepgate_service.fields import Passphrase
from keepgate_service.models import LedgerEntry, SliceUse
from keepgate_service.paging import Paging
from keepgate_service.routes import datasets as api
from keepgate_service.store.ledger import read_data
from keepgate_service.store.slices import overlapping_panels
from keepgate_service.web import NameInPath, Owner, Reader

router = APIRouter()


@router.get("/datasets")
def datasets_page(caller: Reader, visit: Visiting, paging: Annotated[Paging, Query()]) -> Response:
    """Every dataset, with the slices that it has left."""
    return visit.page("datasets.html", found=api.list_datasets(visit.service, caller, paging))


@router.get("/datasets/{name}")
def dataset_page(caller: Reader, visit: Visiting, name: NameInPath) -> Response:
    """What a dataset holds, what was left out of it, and which sheet has each slice."""
    dataset = api.get_dataset(visit.service, caller, name)
    manifest = read_manifest(dataset.manifest)
    with visit.service.read() as db:
        uses = select(SliceUse.slice, SliceUse.sheet).where(
            SliceUse.slice.in_(one.digest for one in dataset.slices)
        )
        lines = select(LedgerEntry.line).filter_by(kind=Kind.DATASET_ADDED)
        added = (
            read_data(line, DatasetAdded)
            for line in db.scalars(lines.where(LedgerEntry.line.contains(dataset.digest))).all()
        )
        return visit.page(
            "dataset.html",
            dataset=dataset,
            manifest=manifest,
            users=dict(db.execute(uses).all()),
            left_out=next((entry.left_out for entry in added if entry.name == name), {}),
            overlapping=[other for other in overlapping_panels(db, manifest) if other != name],
        )


@router.post("/datasets/{name}/vouch")
def vouch(caller: Owner, visit: Visiting, name: NameInPath) -> Response:
    """Vouch for a dataset that was added after a restore."""
    return visit.act(
        lambda: api.vouch_for_dataset(visit.service, caller, name, Passphrase.model_validate(visit.filled)),
        f"/datasets/{name}",
    )
