"""Setting a worker up, and running it until it is told to end."""

import contextlib
import fcntl
import itertools
import logging
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

from keepgate.canonical import sha256_hex
from keepgate.client import Client
from keepgate.errors import KeepgateError
from keepgate_workers.equipment import equip
from keepgate_workers.inputs import Cache
from keepgate_workers.outbox import Outbox
from keepgate_workers.pod import Pod
from keepgate_workers.settings import WorkerSettings
from keepgate_workers.wakeups import listen
from keepgate_workers.work import Bench

log = logging.getLogger(__name__)


def run_worker(settings: WorkerSettings) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    token = settings.token.get_secret_value()
    equipment = equip(settings)
    with _own_folder(settings.home / "worker", token) as folder, Client(settings.url, token) as client:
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
            listen(broker, equipment.kinds, settings.pod_name, pod.wake)
        pod.run()
    log.info("the worker has shut down")


@contextlib.contextmanager
def _own_folder(root: Path, token: str) -> Iterator[Path]:
    """A folder that no living worker has, so whatever is in it was left by a dead one with this token."""
    for slot in itertools.count():
        folder = root / f"{sha256_hex(token.encode())[:16]}-{slot}"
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
