"""The worker that `keepgate.local` starts. It is set up by its environment, and ends with its parent."""

import os
import signal
import sys
import threading

from keepgate import startup
from keepgate.errors import KeepgateError


def _end_with_input() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _work() -> None:
    startup.begin()
    from keepgate_workers.main import run_worker
    from keepgate_workers.settings import load_settings

    startup.loaded()
    run_worker(load_settings())


threading.Thread(target=_end_with_input, name="parent", daemon=True).start()
try:
    _work()
except KeepgateError as error:
    sys.exit(f"error: {error}")
