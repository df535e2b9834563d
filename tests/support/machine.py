"""How Linux treats a run's processes. Each inherits this from the first.

There are more of them than cores, and they spend much of their time refilling the processor's caches.
"""

import contextlib
import ctypes
import os
import platform
import struct
import tempfile

SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
LONG_TURN_NANOSECONDS, SHORT_TURN_NANOSECONDS = 20_000_000, 100_000


def take_long_turns():
    """No process interrupts another on waking, and each keeps its core for longer."""
    _schedule(os.SCHED_BATCH, LONG_TURN_NANOSECONDS)


@contextlib.contextmanager
def waking_promptly():
    """For a thread that must act while another is still at work."""
    _schedule(os.SCHED_OTHER, SHORT_TURN_NANOSECONDS)
    yield
    take_long_turns()


def _schedule(policy, turn):
    """For this thread and those that it starts. Linux heeds the turn's length from 6.12."""
    os.sched_setscheduler(0, policy, os.sched_param(0))
    if call := SCHED_SETATTR.get(platform.machine()):
        terms = struct.pack("IIQiIQQQ", 48, policy, 0, os.nice(0), 0, turn, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, terms, 0)


def keep_files_in_memory():
    """Where there is room, and programs may run: a container's /dev/shm often allows neither."""
    memory = os.statvfs("/dev/shm")
    if memory.f_bavail * memory.f_frsize > 2**31 and not memory.f_flag & os.ST_NOEXEC:
        tempfile.tempdir = os.environ.setdefault("TMPDIR", "/dev/shm")
