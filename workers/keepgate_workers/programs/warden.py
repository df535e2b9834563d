"""Runs a program and leaves none of its processes behind.

It is started as `warden.py PACKAGES DESCRIPTOR PROGRAM ARGUMENT...`, where PACKAGES is psutil's folder.
The worker holds the other end of the pipe DESCRIPTOR. It closes that to kill the program, and the kernel
closes it if the worker is killed. A byte on it asks the program to end, with SIGTERM.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading

PR_SET_CHILD_SUBREAPER = 36
CANNOT_RUN = 126
KILLED_BY_SIGNAL = 128
# It would die of SIGTERM, and take the program's exit status with it.
SANDBOX_PROGRAM = "bwrap"

asked_to_end = threading.Event()


def _signal_all(number: signal.Signals) -> None:
    # Most programs end by themselves, and need not wait for this import.
    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if number == signal.SIGKILL or process.name() != SANDBOX_PROGRAM:
                process.send_signal(number)


def _obey(pipe: int) -> None:
    while os.read(pipe, 1):
        asked_to_end.set()
        _signal_all(signal.SIGTERM)
    asked_to_end.clear()
    _signal_all(signal.SIGKILL)


def main() -> int:
    packages, descriptor, *words = sys.argv[1:]
    sys.path.append(packages)
    if sys.platform == "linux":
        # Orphans become our children, so even one that made itself a daemon is found below.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        program = subprocess.Popen(words, process_group=0)
    except OSError as error:
        print(f"keepgate: cannot run {words[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_RUN
    threading.Thread(target=_obey, args=(int(descriptor),), daemon=True).start()
    status = program.wait()
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            # A shell script dies of SIGTERM at once, while the trainer that it started is still saving.
            if not asked_to_end.is_set():
                _signal_all(signal.SIGKILL)
            os.wait()
    return status if status >= 0 else KILLED_BY_SIGNAL - status


if __name__ == "__main__":
    sys.exit(main())
