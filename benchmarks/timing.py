"""What the service's benchmarks share: a client that costs almost nothing, and the clocks."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

KEEPGATE = Path(sys.executable).with_name("keepgate")


class Wire:
    """One kept-alive connection to a loopback port."""

    def __init__(self, port: int, token: str | None = None) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=600)
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        self._connection.request(method, path, body, self._headers)
        response = self._connection.getresponse()
        content = response.read()
        if response.status >= 400:
            raise RuntimeError(f"{method} {path}: {response.status} {content[:300]!r}")
        return content

    def close(self) -> None:
        """The next request connects again."""
        self._connection.close()

    def json(self, method: str, path: str, body: Any = None) -> Any:
        return json.loads(
            self.send(method, path, None if body is None else json.dumps(body).encode()) or "null"
        )

    def wait_for(self, path: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            try:
                self.send("GET", path)
                return
            except OSError:
                if time.monotonic() > deadline:
                    raise
                self._connection.close()
                time.sleep(0.02)


def cpu_seconds(pid: int) -> float:
    """Of a process and its children."""
    process = psutil.Process(pid)
    return float(sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True))))


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@dataclass
class Ran:
    seconds: float
    cpu_seconds: float
    output: str
    megabytes: float


def run_command(*words: object, variables: Mapping[str, str] = {}, typed: str = "") -> Ran:
    """`keepgate WORDS`, which must succeed."""
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as output:
        print(typed, file=given)
        given.seek(0)
        began = time.perf_counter()
        command = [KEEPGATE, *map(str, words)]
        process = subprocess.Popen(
            command, env={**os.environ, **variables}, stdin=given, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        output.seek(0)
        ran = Ran(seconds, usage.ru_utime + usage.ru_stime, output.read(), usage.ru_maxrss / 1024)
    if status:
        raise RuntimeError(f"{command} failed:\n{ran.output[-2000:]}")
    return ran
