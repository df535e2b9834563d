"""A running program: its environment, its output, and how it is made to end."""

import contextlib
import fcntl
import math
import os
import re
import selectors
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

import keepgate.trainer
from keepgate_workers.log import Log

POLL_SECONDS = 0.1
# Processes that share a pipe cut into each other's long lines only when it is full.
PIPE_BYTES = 2**20
# Secrets go by too many names to list, so the environment is chosen rather than filtered.
PASSED_ON = ("LANG", "TZ", "LD_LIBRARY_PATH")
PASSED_ON_PREFIXES = ("LC_", "CUDA_", "NVIDIA_", "OMP_", "RAYON_", "RUST_")
# Those prefixes also begin the names of services' keys, such as NVIDIA_API_KEY.
SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CRED|AUTH|_(PASS|PWD|PAT|JWT|DSN)(_|$)", re.IGNORECASE
)
URL_WITH_LOGIN = re.compile(r"://[^/\s]*@")
# It runs outside any sandbox but with the program's variables, so Python must load nothing that those name.
WARDEN = (sys.executable, "-I", "-S", Path(__file__).with_name("warden.py"), Path(psutil.__file__).parents[1])


@dataclass(frozen=True)
class Launch:
    words: Sequence[str | Path]
    folder: Path
    environment: Mapping[str, str]
    broken_limit: Callable[[int | None], str | None] = lambda pid: None
    """Says which limit the program has passed, given the process above all of its own, or None at its end."""


def passed_environment(named: Collection[str]) -> dict[str, str]:
    """What any program gets of the worker's environment, with the variables in `named`."""
    passed = {
        key: value
        for key, value in os.environ.items()
        if key in PASSED_ON or key in named or _is_library_setting(key, value)
    }
    if libraries := passed.get("LD_LIBRARY_PATH"):
        # An empty entry means the working folder, so that bwrap itself would load a lab's libraries.
        passed["LD_LIBRARY_PATH"] = ":".join(entry for entry in libraries.split(":") if entry.startswith("/"))
    return passed | {"PYTHONUNBUFFERED": "1"}


def _is_library_setting(key: str, value: str) -> bool:
    return key.startswith(PASSED_ON_PREFIXES) and not (
        SECRET_NAME.search(key) or URL_WITH_LOGIN.search(value)
    )


def supply_helper(folder: Path) -> Path:
    """A folder for PYTHONPATH that has `keepgate.trainer`. An installed Keepgate takes precedence over it."""
    package = folder / "keepgate"
    package.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(keepgate.trainer.__file__, package / "trainer.py")
    # A separate user must be able to read it, whatever the worker's umask.
    for path, mode in ((folder, 0o755), (package, 0o755), (package / "trainer.py", 0o644)):
        path.chmod(mode)
    return folder


class Process:
    """A context manager: however it is left, none of the program's processes remains."""

    def __init__(self, launch: Launch, log: Log, *, converses: bool = False) -> None:
        """A program that `converses` is sent input, and its standard output is no part of the log."""
        self.broken_limit: str | None = None
        self.was_interrupted = False
        self._launch, self._log, self._converses = launch, log, converses
        self._kill_at = math.inf
        theirs, ours = os.pipe()
        self._control = os.fdopen(ours, "wb", buffering=0)
        with os.fdopen(theirs):
            self._warden = subprocess.Popen(
                [*WARDEN, str(theirs), *launch.words],
                cwd=launch.folder,
                env=launch.environment,
                bufsize=0,
                stdin=subprocess.PIPE if converses else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs],
                # Ctrl-C is for the worker, which then gives the run back.
                start_new_session=True,
            )
        assert self._warden.stdout
        with contextlib.suppress(AttributeError, OSError):
            fcntl.fcntl(self._warden.stdout, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        if self._warden.stdin:
            os.set_blocking(self._warden.stdin.fileno(), False)

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        with self._warden:
            self._control.close()

    @property
    def failure(self) -> str | None:
        """Once the output has ended: what went wrong, as words to follow the program's name."""
        status = self._warden.wait()
        return self.broken_limit or (f"exited with status {status}" if status else None)

    def output(self) -> Iterator[bytes]:
        """Standard output as it comes, with an empty chunk now and then so that the caller can act."""
        warden, check_at = self._warden, time.monotonic() + POLL_SECONDS
        assert warden.stdout and warden.stderr
        with selectors.DefaultSelector() as pipes:
            pipes.register(warden.stdout, selectors.EVENT_READ, data=1)
            pipes.register(warden.stderr, selectors.EVENT_READ, data=2)
            while pipes.get_map():
                printed = b""
                for pipe, _ in pipes.select(POLL_SECONDS):
                    chunk = os.read(pipe.fd, PIPE_BYTES)
                    if pipe.fileobj is warden.stdout:
                        printed = chunk
                    if pipe.fileobj is warden.stderr or not self._converses:
                        self._log.add(chunk, pipe.data)
                    if not chunk:
                        pipes.unregister(pipe.fileobj)
                if (now := time.monotonic()) >= check_at:
                    self.broken_limit = self.broken_limit or self._launch.broken_limit(warden.pid)
                    # Watching a large program takes a while, and must not take all of the time.
                    check_at = now + max(POLL_SECONDS, 10 * (time.monotonic() - now))
                if self.broken_limit or now >= self._kill_at:
                    self._control.close()
                yield printed
        # A quick program may have passed a limit between two looks.
        self.broken_limit = self.broken_limit or self._launch.broken_limit(None)

    def send(self, line: bytes) -> None:
        """A program that has stopped reading loses the line, and shows that by not answering it."""
        assert self._warden.stdin
        with contextlib.suppress(BrokenPipeError):
            self._warden.stdin.write(line)

    def end_within(self, seconds: float, *, with_signal: bool = True) -> None:
        """Send SIGTERM, and kill whatever is left after this long."""
        if with_signal and not self.was_interrupted and not self._control.closed:
            with contextlib.suppress(BrokenPipeError):
                self._control.write(b"\0")
        self.was_interrupted = True
        self._kill_at = min(self._kill_at, time.monotonic() + seconds)
