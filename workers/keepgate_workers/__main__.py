"""`python -m keepgate_workers`: a worker set up by its environment alone."""

import sys

from keepgate.errors import KeepgateError
from keepgate_workers.main import run_worker
from keepgate_workers.settings import load_settings

try:
    run_worker(load_settings())
except KeepgateError as error:
    sys.exit(f"error: {error}")
