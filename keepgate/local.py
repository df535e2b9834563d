"""A service and workers as child processes on this machine: for `serve --worker`, the demo and the tests."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from subprocess import Popen
from typing import Self

from keepgate.errors import KeepgateError

START_SECONDS = 60
STOP_SECONDS = 15
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 30

log = logging.getLogger(__name__)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Child:
    """`python -m ARGS`, with no Keepgate setting but those given. With no `log` it shares our terminal."""

    def __init__(self, args: Sequence[str], settings: Mapping[str, str], log: Path | None = None) -> None:
        self.log = log
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("KEEPGATE_")}
        with log.open("ab") if log else contextlib.nullcontext() as output:
            self.process = Popen(
                # -P: a folder called `keepgate` or `kernels` in the working directory must not be imported.
                [sys.executable, "-P", "-m", *args],
                env=inherited | dict(settings),
                # Never written to: a worker ends when it closes, as it does even if we are killed.
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log else ""

    def check_alive(self) -> None:
        if (status := self.process.poll()) is not None:
            raise KeepgateError(f"a child process ended with status {status}\n{self.output()[-2000:]}")

    def stop(self) -> int:
        """Ask for a clean shutdown, insist if none comes, and return the exit status."""
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_SECONDS)
        return self.kill()

    def kill(self) -> int:
        with self.process:
            self.process.kill()
        return self.process.returncode


class Supervisor:
    """Starts a child again whenever it ends, unless `is_over(status, seconds it lived)`."""

    def __init__(self, name: str, start: Callable[[], Child], is_over: Callable[[int, float], bool]) -> None:
        self._name, self._start, self._is_over = name, start, is_over
        self._stopping, self._starting = threading.Event(), threading.Lock()
        self._child = start()
        self._watcher = threading.Thread(target=self._watch, name="supervisor", daemon=True)
        self._watcher.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ask_to_stop()
        self._watcher.join(STOP_SECONDS)
        self._child.kill()

    def ask_to_stop(self) -> None:
        with self._starting:
            if not self._stopping.is_set():
                self._stopping.set()
                self._child.process.terminate()

    def _watch(self) -> None:
        pause = 0.0
        while True:
            began = time.monotonic()
            status = self._child.process.wait()
            lived = time.monotonic() - began
            # Ctrl-C reaches the child and its parent together, and the child may be the quicker.
            if self._stopping.wait(0.2) or self._is_over(status, lived):
                return
            is_first = not pause or lived > LONGEST_PAUSE_SECONDS
            pause = FIRST_PAUSE_SECONDS if is_first else min(2 * pause, LONGEST_PAUSE_SECONDS)
            how = (
                f"was killed by {signal.Signals(-status).name}"
                if status < 0
                else f"ended with status {status}"
            )
            log.warning("%s %s; restarting it in %g s", self._name, how, pause)
            self._stopping.wait(pause)
            with self._starting:
                if self._stopping.is_set():
                    return
                self._child.kill()
                self._child = self._start()


def start_service(
    home: Path, port: int, settings: Mapping[str, str] | None = None, log: Path | None = None
) -> Child:
    """Serve the lab in `home` on loopback. Returns once it takes connections."""
    child = Child(
        ["keepgate", "serve", "--port", str(port)], {"KEEPGATE_HOME": str(home), **(settings or {})}, log
    )
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        child.check_alive()
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return child
        time.sleep(0.02)
    child.kill()
    raise KeepgateError(f"the service did not start in {START_SECONDS} s\n{child.output()[-2000:]}")


def start_worker(
    home: Path,
    url: str,
    token: str,
    owner_key: str,
    settings: Mapping[str, str] | None = None,
    log: Path | None = None,
) -> Child:
    """`settings` are further environment variables, such as KEEPGATE_BROKER_URL or KEEPGATE_DEVICES."""
    required = {"HOME": str(home), "URL": url, "TOKEN": token, "OWNER_KEY": owner_key}
    return Child(
        ["keepgate_workers"],
        {f"KEEPGATE_{key}": value for key, value in required.items()} | dict(settings or {}),
        log,
    )
