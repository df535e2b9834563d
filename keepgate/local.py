"""A service and workers as child processes on this machine: for `serve --worker`, the demo and the tests."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import Popen
from typing import Self

from keepgate.errors import KeepgateError

START_SECONDS = 60
STOP_SECONDS = 15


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
