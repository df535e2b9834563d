"""The owner's word that a dataset's slices were not seen in the history that a restore lost."""

from keepgate.entries.datasets import DatasetVouched
from keepgate_service.context import Db
from keepgate_service.errors import Conflict
from keepgate_service.models import Vouch
from keepgate_service.store import keys
from keepgate_service.store.datasets import find_dataset
from keepgate_service.store.ledger import append
from keepgate_service.store.slices import slice_states


def vouch(db: Db, unlocked: keys.Unlocked, name: str) -> None:
    keys.still_current(db, unlocked)
    dataset = find_dataset(db, name)
    if "unvouched" not in slice_states(db, dataset):
        raise Conflict(f"no slice of {name} waits to be vouched for", "nothing_to_vouch")
    db.add(Vouch(dataset=dataset.digest))
    append(db, unlocked.caller.name, None, DatasetVouched(name=name, digest=dataset.digest))
