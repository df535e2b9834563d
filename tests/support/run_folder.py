"""A folder that all the processes of one run of pytest share, and that ends with the run."""

import fcntl
import os
import tempfile
from pathlib import Path

RUN_FOLDER = "KEEPGATE_TEST_RUN_FOLDER"


def once_per_run(name, fill):
    """A folder to copy from. The first process that needs it calls `fill(folder)`, and the others wait."""
    folder = Path(os.environ[RUN_FOLDER], name)
    with folder.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            fill(unfinished := Path(tempfile.mkdtemp(dir=folder.parent)))
            unfinished.rename(folder)
    return folder
