"""Finding a sandbox that works on this machine, by trying each."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

from keepgate.errors import KeepgateError
from keepgate_workers.sandbox.bubblewrap import Bubblewrap
from keepgate_workers.sandbox.confine import SYSTEM_CALLS
from keepgate_workers.sandbox.other_user import OtherUser
from keepgate_workers.sandbox.rooms import Sandbox

SandboxKind = Literal["bubblewrap", "user"]
PROBE_SECONDS = 30
PROBE = 'if ls "$0" >/dev/null 2>&1; then echo "it can read $0; chmod 700 that folder" >&2; exit 1; fi'


class NoSandbox(KeepgateError):
    """Neither kind works here."""


def find_sandbox(home: Path, only: SandboxKind | None = None) -> Sandbox:
    reasons = []
    for kind, make in (("bubblewrap", _bubblewrap), ("user", _other_user)):
        if only in (None, kind):
            try:
                return _tried(make(home))
            except (KeepgateError, OSError, subprocess.TimeoutExpired) as error:
                reasons.append(f"{'a separate user' if kind == 'user' else kind} does not work: {error}")
    raise NoSandbox(f"labs' code needs a sandbox, and here {', and '.join(reasons)}")


def _bubblewrap(home: Path) -> Sandbox:
    if not (program := shutil.which("bwrap")):
        raise KeepgateError("bwrap is not on PATH (install the package bubblewrap)")
    return Bubblewrap(home, program)


def _other_user(home: Path) -> Sandbox:
    if sys.platform != "linux" or platform.machine() not in SYSTEM_CALLS:
        raise KeepgateError("it takes Linux on x86-64 or Arm64")
    if os.geteuid():
        raise KeepgateError("only a worker that runs as root can become one")
    return OtherUser(home)


def _tried(sandbox: Sandbox) -> Sandbox:
    sandbox.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, sandbox.room(Path(scratch)) as room:
        words = sandbox.confined(room, ["/bin/sh", "-c", PROBE, str(sandbox.home)])
        result = subprocess.run(
            words, cwd=room.code, env={}, capture_output=True, text=True, timeout=PROBE_SECONDS
        )
    if result.returncode:
        raise KeepgateError(result.stderr.strip() or f"it exited with status {result.returncode}")
    return sandbox
