"""The worker that `keepgate.local` starts. It is set up by its environment, and ends with its parent."""

import os
import signal
import sys
import threading

from keepgate.errors import KeepgateError
from keepgate_workers.main import run_worker
from keepgate_workers.settings import load_settings


def _end_with_input() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


threading.Thread(target=_end_with_input, name="parent", daemon=True).start()
try:
    run_worker(load_settings())
except KeepgateError as error:
    sys.exit(f"error: {error}")
