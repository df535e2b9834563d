"""A room is the folders that one program may touch. Each kind of sandbox has its own way to hold it there."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from keepgate_workers.sandbox.code import Code

OWN_FOLDERS = ("run", "code", "tmp")
# Not all of /usr: a container's own project often lives in /usr/src or /usr/local/src.
SYSTEM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
SYSTEM_FILES = ("alternatives", "fonts", "ld.so.cache", "localtime", "mime.types", "os-release")
NETWORK_FILES = ("resolv.conf", "hosts", "nsswitch.conf", "ssl/certs", "pki", "ca-certificates")


@dataclass
class Room:
    folder: Path
    """Holds the OWN_FOLDERS. The program cannot write to this one, so it cannot replace them."""
    read_only: dict[str, Path] = field(default_factory=dict)
    writable: dict[str, Path] = field(default_factory=dict)
    """Folders of the worker's making, by the names that they have inside."""
    machine_paths: list[Path] = field(default_factory=list)
    """What it may read of the machine, besides the system's own programs and libraries."""
    under_code: Path | None = None
    """If set, the program finds this folder's files in `code`, which then holds only its changes to them."""
    has_gpu: bool = False
    has_network: bool = False

    def __post_init__(self) -> None:
        for name in OWN_FOLDERS:
            self.writable[name] = self.folder / name
            self.writable[name].mkdir(parents=True)

    @property
    def run(self) -> Path:
        return self.writable["run"]

    @property
    def code(self) -> Path:
        return self.writable["code"]

    def shared_paths(self) -> list[Path]:
        """Everything that it may read where the machine has it."""
        paths = [Path(root, name) for root in ("/usr", "/usr/local", "/") for name in SYSTEM_FOLDERS]
        paths += [Path("/etc", name) for name in SYSTEM_FILES + NETWORK_FILES * self.has_network]
        paths += [Path("/sys"), *self.machine_paths]
        if self.has_gpu:
            libraries = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
            paths += [*Path("/usr/local").glob("cuda*"), Path("/usr/local/nvidia"), *map(Path, libraries)]
        return [path for path in dict.fromkeys(paths) if path.is_absolute() and path.exists()]


class Sandbox:
    """By itself this confines nothing, which suits only a lab that tries its own code."""

    name = "none"

    def __init__(self, home: Path) -> None:
        """`home` is KEEPGATE_HOME."""
        self.home = home
        self.environments = home / "environments"

    @contextlib.contextmanager
    def room(self, scratch: Path) -> Iterator[Room]:
        """Nothing that the program wrote outlasts it."""
        folder = scratch / f"room-{secrets.token_hex(8)}"
        try:
            yield Room(folder)
        finally:
            remove(folder)

    def supply(self, room: Room, code: Code) -> None:
        """Give the room code that its program may change as it likes, with no effect on any other."""
        code.unpack(room.code)

    def inside(self, room: Room, name: str) -> Path:
        """Where the program finds one of the room's folders."""
        return (room.read_only | room.writable)[name]

    def confined(self, room: Room, words: Sequence[str]) -> list[str]:
        """Call this last, when the room is ready."""
        return list(words)

    def written(self, room: Room) -> list[Path]:
        """The files and folders that hold all that the room's program has written so far."""
        return list(room.writable.values())

    def take_back(self, folder: Path) -> None:
        """Make what a program wrote the worker's own."""
        folder.chmod(0o755)
        for parent, folders, files in folder.walk():
            for path in (parent / name for name in (*folders, *files)):
                if not path.is_symlink():
                    path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)


def remove(folder: Path) -> None:
    """Even what a program has made unreadable."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, _ in folder.walk():
        for name in folders:
            (parent / name).chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
