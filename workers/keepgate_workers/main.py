"""Setting a worker up, and running it until it is told to end."""

import contextlib
import fcntl
import itertools
import logging
import shutil
import signal
import uuid
from collections.abc import Iterator
from pathlib import Path

from keepgate.canonical import sha256_hex
from keepgate.client import Client
from keepgate.errors import KeepgateError
from keepgate_workers.cards import serve_cards, shares_of_cards
from keepgate_workers.equipment import equip
from keepgate_workers.inputs import Cache
from keepgate_workers.outbox import Outbox
from keepgate_workers.place import leave
from keepgate_workers.pod import Pod
from keepgate_workers.settings import WorkerSettings
from keepgate_workers.wakeups import listen
from keepgate_workers.work import Bench

log = logging.getLogger(__name__)


def run_worker(settings: WorkerSettings) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    with Client(settings.url, settings.token.get_secret_value()) as client:
        if len(shares := shares_of_cards(settings)) > 1:
            _run_for_each(shares, settings, client)
        else:
            _run_one(settings, client)
    log.info("the worker has shut down")


def _run_for_each(shares: list[str], settings: WorkerSettings, client: Client) -> None:
    pod = uuid.uuid4().hex
    try:
        serve_cards(settings, shares, pod)
    finally:
        # Leaving hands back what the pod holds, so one with undelivered results lets its place lapse.
        if not any((settings.home / "worker").glob(f"{_folder_prefix(settings)}*/outbox/*")):
            leave(client, pod)


def _run_one(settings: WorkerSettings, client: Client) -> None:
    equipment = equip(settings)
    with _own_folder(settings) as folder:
        scratch = folder / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        outbox = Outbox(client, folder / "outbox")
        cache = Cache(folder / "cache")
        bench = Bench(client, outbox, equipment, cache, scratch, settings.owner_key)
        pod = Pod(settings, bench, folder / "pod")

        def end(number: int, frame: object) -> None:
            # A second signal ends the process at once.
            signal.signal(number, signal.SIG_DFL)
            pod.end()

        signal.signal(signal.SIGTERM, end)
        signal.signal(signal.SIGINT, end)
        if broker := settings.broker():
            # Celery tells workers apart by name, and two on one machine have the same pod name.
            listen(broker, equipment.kinds, f"{settings.pod_name}.{folder.name}", pod)
        pod.run()


def _folder_prefix(settings: WorkerSettings) -> str:
    """Results can be delivered only with the token that claimed them, so each token has its own folders."""
    return f"{sha256_hex(settings.token.get_secret_value().encode())[:16]}-"


@contextlib.contextmanager
def _own_folder(settings: WorkerSettings) -> Iterator[Path]:
    """A folder that no living worker has, so whatever is in it was left by a dead one with this token."""
    root = settings.home / "worker"
    for slot in itertools.count():
        folder = root / f"{_folder_prefix(settings)}{slot}"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (folder / "lock").open("a")
        except OSError as error:
            raise KeepgateError(f"cannot write to {root}: {error.strerror}; set KEEPGATE_HOME") from error
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder
            return
