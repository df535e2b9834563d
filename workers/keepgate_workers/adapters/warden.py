"""Runs a registered command and leaves none of its processes behind.

The worker holds the other end of this process's standard input. It closes that to end the command, and the
kernel closes it if the worker is killed.
"""

import contextlib
import ctypes
import os
import subprocess
import sys
import threading

import psutil

PR_SET_CHILD_SUBREAPER = 36
CANNOT_RUN = 126
KILLED_BY_SIGNAL = 128


def _kill_at_end_of_input(command: subprocess.Popen[bytes]) -> None:
    os.read(0, 1)
    command.kill()


def main() -> int:
    if sys.platform == "linux":
        # Orphans become our children, so even one that made itself a daemon is found below.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        print(f"keepgate: cannot run {sys.argv[1]}: {error.strerror}", file=sys.stderr)
        return CANNOT_RUN
    threading.Thread(target=_kill_at_end_of_input, args=(command,), daemon=True).start()
    status = command.wait()
    while left := psutil.Process().children(recursive=True):
        for process in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(left, timeout=1)
    return status if status >= 0 else KILLED_BY_SIGNAL - status


if __name__ == "__main__":
    sys.exit(main())
