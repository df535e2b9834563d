"""Setting a lab up, and opening one that has been."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import DatabaseError

from keepgate.errors import KeepgateError
from keepgate.home import LOCAL_WORKER_FILE
from keepgate_service.context import Db, Service
from keepgate_service.database import migrate
from keepgate_service.datasets.survey import survey_datasets
from keepgate_service.members.manage import admit
from keepgate_service.members.schemas import Credentials
from keepgate_service.models import OwnerKey
from keepgate_service.settings import Settings
from keepgate_service.store import keys
from keepgate_service.store.scores import rank_earlier_sheets

OWNER = "owner"
LOCAL_WORKER = "local-worker"


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        raise KeepgateError(f"cannot use the database: {error.orig}") from error
    except OSError as error:
        place = "KEEPGATE_BLOB_URL" if str(error.filename).startswith("s3://") else "KEEPGATE_HOME"
        raise KeepgateError(f"cannot use {place}: {error}") from error


def is_set_up(db: Db) -> bool:
    return db.scalar(select(OwnerKey.id).limit(1)) is not None


def worker_file(settings: Settings) -> Path:
    return settings.home / LOCAL_WORKER_FILE


def init(settings: Settings, passphrase: str) -> dict[str, str]:
    """Make the database, the owner and the owner's keys. The secrets returned are never shown again."""
    key = keys.new_key(passphrase)
    code, recovery = keys.new_recovery()
    with explained(), closing(Service(settings)) as service:
        migrate(service.engine)
        with service.write() as db:
            if is_set_up(db):
                raise KeepgateError(
                    "this lab is set up already; for another, set KEEPGATE_HOME to a new folder"
                )
            keys.set_first_keys(db, OWNER, key, recovery)
            owner = admit(db, OWNER, OWNER, "owner")
            # Adding a worker takes the passphrase, which `serve --worker` does not ask for.
            worker = admit(db, OWNER, LOCAL_WORKER, "worker")
            save_local_worker(settings, worker)
    return owner.model_dump() | {"recovery_code": code, "home": str(settings.home)}


def save_local_worker(settings: Settings, worker: Credentials) -> None:
    worker_file(settings).touch(mode=0o600)
    worker_file(settings).write_text(worker.model_dump_json(include={"token", "owner_key"}))


def local_worker(settings: Settings) -> dict[str, str]:
    """The token and the owner's key of the worker that `serve --worker` starts."""
    with explained():
        return dict(json.loads(worker_file(settings).read_text()))


def upgrade(settings: Settings) -> None:
    with explained(), closing(Service(settings)) as service:
        migrate(service.engine)


def open_service(settings: Settings) -> Service:
    """The lab, with its schema brought up to date."""
    with explained():
        service = Service(settings)
        migrate(service.engine)
        with service.read() as db:
            has_lab = is_set_up(db)
        if has_lab:
            survey_datasets(service)
            rank_earlier_sheets(service)
            return service
    service.close()
    raise KeepgateError(f"no lab is set up in {settings.home}; run `keepgate init`, or set KEEPGATE_HOME")
