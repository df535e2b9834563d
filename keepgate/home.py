"""KEEPGATE_HOME, and the files in it through which the processes of one machine find each other."""

from pathlib import Path

DEFAULT_HOME = Path("~/.keepgate")
# `keepgate init` leaves the local worker's token and the owner's public key here.
LOCAL_WORKER_FILE = "local-worker.json"
# `keepgate serve` leaves its address here.
URL_FILE = "url"


def whole_path(home: Path) -> Path:
    return home.expanduser().absolute()
