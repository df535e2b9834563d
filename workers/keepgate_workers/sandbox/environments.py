"""The Python environments of labs' code. Each is built once, in the sandbox, with hashes enforced."""

import contextlib
import fcntl
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.errors import KeepgateError
from keepgate_workers.log import Log
from keepgate_workers.programs.process import Launch, Process
from keepgate_workers.sandbox.code import Code
from keepgate_workers.sandbox.limits import Limits
from keepgate_workers.sandbox.rooms import Room, Sandbox, remove

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
PACKAGE_FILES = (".whl", ".tar.gz", ".zip")
# How the operator tells uv where packages come from.
INDEX_VARIABLES = re.compile(
    r"UV_(.*INDEX.*|FIND_LINKS|CONFIG_FILE|HTTP_.*|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|OFFLINE)"
    r"|SSL_(CERT_FILE|CERT_DIR)|(?i:(https?|all|no)_proxy)"
)
SETTINGS_FILE = "uv/uv.toml"
LOCAL_PATH = re.compile(r"(?:^|[\s,=\"']|file://)(/[^/\s,\"'][^\s,\"']*)")
LOG_TAIL_BYTES = 1200
ASK_PYTHON = "import json, sys; print(json.dumps([sys._base_executable, sys.base_prefix, sys.version]))"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Python:
    program: str
    prefix: str
    version: str

    @property
    def paths(self) -> list[Path]:
        """What a room needs for it. A system's own Python is there already."""
        return [] if self.prefix in ("/usr", "/usr/local") else [Path(self.prefix), Path(self.program)]


@dataclass(frozen=True)
class Environment:
    folder: Path
    python: Python
    installed: dict[str, str]


@cache
def find_python(version: str) -> Python:
    program = sys.executable
    if version != f"{sys.version_info.major}.{sys.version_info.minor}":
        ask = [find_uv_bin(), "python", "find", "--no-project", "--system", "--no-python-downloads", version]
        if not (program := subprocess.run(ask, capture_output=True, text=True).stdout.strip()):
            raise KeepgateError(
                f"the sheet pins Python {version}, which this worker does not have; its operator can "
                f"add it with `uv python install {version}`"
            )
    base, prefix, full = json.loads(subprocess.check_output([program, "-I", "-c", ASK_PYTHON]))
    return Python(os.path.realpath(base), os.path.realpath(prefix), full.split()[0])


@dataclass(frozen=True)
class Builder:
    sandbox: Sandbox
    limits: Limits
    scratch: Path
    is_halted: Callable[[], bool]

    def environment(self, version: str, lock: bytes, code: Code) -> Environment:
        """A build sees only the files that its key covers, so labs with the same key can share the result."""
        python, sources = find_python(version), _package_sources(code) if lock else []
        pinned = [python.program, python.version, self.sandbox.name, sha256_hex(lock)]
        digests = {name: sha256_hex(bytes(code.files[name])) for name in sources}
        key = sha256_hex(canonical_json([pinned, digests]))[:32]
        folder = self.sandbox.environments / key
        record = folder.with_suffix(".json")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if not (record.exists() and folder.exists()):
                log.info("building an environment for Python %s in %s", version, folder)
                record.unlink(missing_ok=True)
                self._build(folder, python, lock, code, sources)
                folder.with_suffix(".new").write_text(json.dumps(_installed(folder)))
                folder.with_suffix(".new").rename(record)
            return Environment(folder, python, json.loads(record.read_bytes()))

    def _build(self, folder: Path, python: Python, lock: bytes, code: Code, sources: list[str]) -> None:
        remove(folder)
        folder.mkdir()
        with self.sandbox.room(self.scratch) as room:
            code.unpack(room.code, sources)
            (room.code / "keepgate-lock.txt").write_bytes(lock)
            for variable, settings in _operators_settings().items():
                (copy := room.run / variable / SETTINGS_FILE).parent.mkdir(parents=True)
                copy.write_text(settings)
                room.machine_paths += map(Path, LOCAL_PATH.findall(settings))
            shutil.copy(find_uv_bin(), room.run / "uv")
            room.writable["env"], room.has_network = folder, True
            room.machine_paths += python.paths
            inside = str(self.sandbox.inside(room, "env"))
            failure = self._uv(room, "venv", "--no-project", "--allow-existing", "-p", python.program, inside)
            if lock and not failure:
                # Unlike `pip install`, this does not apply the project's constraints to the lock again.
                install = ["pip", "sync", "--require-hashes", "--compile-bytecode", "-p", inside]
                for options in _ways_to_find_packages(code):
                    if not (failure := self._uv(room, *install, *options, "keepgate-lock.txt")):
                        break
        if failure:
            remove(folder)
            raise KeepgateError(f"the code's environment could not be built: {failure}")
        self.sandbox.take_back(folder)

    def _uv(self, room: Room, *arguments: str) -> str | None:
        """What went wrong, if anything did."""
        variables = {name: value for name, value in os.environ.items() if INDEX_VARIABLES.fullmatch(name)}
        room.machine_paths += [
            Path(path) for value in variables.values() for path in LOCAL_PATH.findall(value)
        ]
        temporary = str(self.sandbox.inside(room, "tmp"))
        variables |= {"PATH": SYSTEM_PATH, "HOME": temporary, "TMPDIR": temporary, "UV_LINK_MODE": "copy"}
        run = self.sandbox.inside(room, "run")
        variables |= {variable: str(run / variable) for variable in _operators_settings()}
        words = [str(run / "uv"), "-q", "--no-python-downloads", *arguments]
        watch, output = replace(self.limits, output=float("inf")).watch(list), Log()
        with Process(Launch(self.sandbox.confined(room, words), room.code, variables, watch), output) as uv:
            for _ in uv.output():
                if self.is_halted():
                    raise InterruptedError
            return uv.failure and f"uv {uv.failure}: {output.tail(LOG_TAIL_BYTES)}"


def _operators_settings() -> dict[str, str]:
    """The system's uv.toml and the user's, which uv merges, each by the variable that tells it where to look.

    One that is missing is empty, so that uv does not go on to a file that the room may not open.
    """
    places = {
        "XDG_CONFIG_DIRS": [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"],
        "XDG_CONFIG_HOME": [os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")],
    }
    found = {}
    for variable, folders in places.items():
        files = (Path(folder, SETTINGS_FILE) for folder in folders if folder)
        found[variable] = next((file.read_text() for file in files if file.is_file()), "")
    return found


def _is_package(name: str) -> bool:
    return name.endswith(PACKAGE_FILES)


def _ways_to_find_packages(code: Code) -> Iterator[list[str]]:
    """Options for uv, to be tried in turn."""
    links = sorted({f"--find-links=./{Path(name).parent}" for name in code.files if _is_package(name)})
    # A folder that brings all of its packages needs no index, which may be out of reach.
    if links:
        yield [*links, "--no-index"]
    yield links
    # An `explicit` index, as PyTorch's often is, serves only packages that name it, and in a lock none does.
    # The hashes make it safe to take a package from any index.
    if indexes := [f"--index={url}" for url in _explicit_indexes(code)]:
        yield [*links, *indexes, "--index-strategy=unsafe-first-match"]


def _explicit_indexes(code: Code) -> list[str]:
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        project = tomllib.loads(bytes(code.files["pyproject.toml"]).decode("utf-8-sig"))
        return [index["url"] for index in project["tool"]["uv"]["index"] if index.get("explicit")]
    return []


def _package_sources(code: Code) -> list[str]:
    """The folder's own packages, and its files that may name other indexes."""
    settings = [
        name
        for name, content in code.files.items()
        if name == "uv.toml" or (name == "pyproject.toml" and b"tool.uv" in bytes(content))
    ]
    return sorted([*filter(_is_package, code.files), *settings])


def _installed(folder: Path) -> dict[str, str]:
    records = sorted(folder.glob("lib/python*/site-packages/*.dist-info"))
    found = (re.fullmatch(r"([\w.]{1,100})-([\w.+!]{1,100})", path.stem) for path in records)
    return {match[1].replace("_", "-").lower(): match[2] for match in found if match}
