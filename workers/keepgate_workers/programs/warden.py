"""Runs a program and leaves none of its processes behind.

It is started as `warden.py PACKAGES DESCRIPTOR PROGRAM ARGUMENT...`, where PACKAGES is psutil's folder.
The worker holds the other end of the pipe DESCRIPTOR. It closes that to kill the program, and the kernel
closes it if the worker is killed. A byte on it asks the program to end, with SIGTERM.

Every program waits for this file's imports, which `subprocess` and `threading` would double.
"""

import _thread
import ctypes
import os
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
CANNOT_RUN = 126
KILLED_BY_SIGNAL = 128
# It would die of SIGTERM, and take the program's exit status with it.
SANDBOX_PROGRAM = "bwrap"
# A sandbox ends a moment after its program, sooner than psutil would load to end it.
PATIENCE_SECONDS = 0.04
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

is_asked_to_end = False


def _signal_all(number: signal.Signals) -> None:
    # Most programs end by themselves, and need not wait for these imports.
    import contextlib

    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if number == signal.SIGKILL or process.name() != SANDBOX_PROGRAM:
                process.send_signal(number)


def _obey(pipe: int) -> None:
    global is_asked_to_end
    while os.read(pipe, 1):
        is_asked_to_end = True
        _signal_all(signal.SIGTERM)
    is_asked_to_end = False
    _signal_all(signal.SIGKILL)


def _outlast_the_rest() -> None:
    patient_until = time.monotonic() + PATIENCE_SECONDS
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            if time.monotonic() < patient_until:
                time.sleep(PATIENCE_SECONDS / 10)
                continue
            # A shell script dies of SIGTERM at once, while the trainer that it started is still saving.
            if not is_asked_to_end:
                _signal_all(signal.SIGKILL)
            os.wait()
    except ChildProcessError:
        return


def main() -> int:
    packages, descriptor, *words = sys.argv[1:]
    sys.path.append(packages)
    if sys.platform == "linux":
        # Orphans become our children, so even one that made itself a daemon is found.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(int(descriptor), False)
    try:
        program = os.posix_spawnp(words[0], words, os.environ, setpgroup=0, setsigdef=IGNORED_BY_PYTHON)
    except OSError as error:
        print(f"keepgate: cannot run {words[0]}: {error.strerror}", file=sys.stderr, flush=True)
        return CANNOT_RUN
    _thread.start_new_thread(_obey, (int(descriptor),))
    status = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
    _outlast_the_rest()
    return status if status >= 0 else KILLED_BY_SIGNAL - status


if __name__ == "__main__":
    os._exit(main())
