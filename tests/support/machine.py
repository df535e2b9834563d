"""How Linux treats a run's processes. Each inherits this from the first."""

import contextlib
import os
import tempfile


def take_turns():
    """More processes than cores would otherwise keep interrupting each other, and refilling the caches."""
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@contextlib.contextmanager
def waking_promptly():
    """For a thread that must act while another is still at work."""
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    yield
    take_turns()


def keep_files_in_memory():
    """Where there is room, and programs may run: a container's /dev/shm often allows neither."""
    memory = os.statvfs("/dev/shm")
    if memory.f_bavail * memory.f_frsize > 2**31 and not memory.f_flag & os.ST_NOEXEC:
        tempfile.tempdir = os.environ.setdefault("TMPDIR", "/dev/shm")
