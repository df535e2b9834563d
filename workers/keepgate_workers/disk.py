"""Telling a run that is too large for a worker's disk from a disk that fails every run."""

import os
from pathlib import Path

from keepgate.errors import KeepgateError
from keepgate.files import NO_ROOM
from keepgate_workers.log import Log

PROBE_BYTES = 2**20
LAST_WORDS_BYTES = 2000


class DiskFailed(KeepgateError):
    """Claiming again at once would only repeat the failure."""


def check_after_failure(folder: Path, log: Log | None = None) -> None:
    """Raises OSError if the disk is why a program failed. Only the worker may write to `folder`.

    The last line of its `log` still shows a lack of room once the program has removed its unfinished file.
    """
    if fault := fault_of(folder):
        raise fault
    last_line = log.tail(LAST_WORDS_BYTES).rstrip().rpartition("\n")[2] if log else ""
    for number in NO_ROOM:
        if os.strerror(number) in last_line:
            raise OSError(number, os.strerror(number))


def fault_of(folder: Path) -> OSError | None:
    """What goes wrong when a small file is written in a new folder inside this one."""
    probe = folder / "probe" / "file"
    try:
        probe.parent.mkdir(parents=True, exist_ok=True)
        try:
            probe.write_bytes(os.urandom(PROBE_BYTES))
        finally:
            probe.unlink(missing_ok=True)
            probe.parent.rmdir()
    except OSError as error:
        return error
    return None


def own_fault(folder: Path) -> str | None:
    """Why the worker, and not the run whose files are in this folder, is to blame, if it is."""
    if not (fault := fault_of(folder)):
        return None
    if fault.errno not in NO_ROOM:
        return f"the worker cannot write to its folder ({fault.strerror})"
    taken = sum(Path(place, name).lstat().st_size for place, _, names in os.walk(folder) for name in names)
    return "the worker's disk is full" if taken < PROBE_BYTES else None
