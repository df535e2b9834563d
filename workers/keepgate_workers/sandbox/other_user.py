"""The sandbox for a pod that forbids namespaces: a user id of the program's own, with no network."""

import contextlib
import fcntl
import json
import os
import pwd
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from keepgate.errors import KeepgateError
from keepgate_workers.sandbox import confine
from keepgate_workers.sandbox.rooms import Room, Sandbox, remove

# Within the 65,536 ids that a container has, and above those that systems give to people.
USER_IDS = range(61_000, 61_128)
OPEN_TO_ALL = ("/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue", "/run/lock")
PASS_THROUGH_ONLY = 0o711


class OtherUser(Sandbox):
    def __init__(self, home: Path, folder: Path = Path("/var/tmp/keepgate-sandbox")) -> None:
        """The rooms are in `folder`, since another user cannot enter `home`."""
        super().__init__(home)
        self._has_landlock = bool(confine.landlock_version())
        self.name = "separate user, with Landlock" if self._has_landlock else "separate user"
        self.environments, self._folder = folder / "environments", folder
        for made in (folder, self.environments):
            made.mkdir(exist_ok=True)
            if made.is_symlink() or made.stat().st_uid:
                raise KeepgateError(f"{made} belongs to another user; remove it")
            made.chmod(PASS_THROUGH_ONLY)

    @contextlib.contextmanager
    def room(self, scratch: Path) -> Iterator[Room]:
        with self._free_user() as user:
            self._clear(user)
            try:
                room = Room(self._folder / str(user))
                os.chown(room.folder, 0, user)
                room.folder.chmod(0o750)
                yield room
            finally:
                self._clear(user)

    @contextlib.contextmanager
    def _free_user(self) -> Iterator[int]:
        for user in sorted(set(USER_IDS) - {entry.pw_uid for entry in pwd.getpwall()}):
            with os.fdopen(os.open(self._folder / f"{user}.lock", os.O_CREAT, 0o600)) as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield user
                return
        raise KeepgateError(f"every user id from {USER_IDS.start} to {USER_IDS.stop - 1} is in use")

    def _clear(self, user: int) -> None:
        """Code that has seen a slice must leave no note for code that runs later."""
        remove(self._folder / str(user))
        for path in _left_in_the_open(user):
            with contextlib.suppress(FileNotFoundError):
                if path.is_dir() and not path.is_symlink():
                    remove(path)
                else:
                    path.unlink()

    def confined(self, room: Room, words: Sequence[str]) -> list[str]:
        user = int(room.folder.name)
        for folder in room.writable.values():
            _give(folder, user)
        readable = [*room.shared_paths(), *room.read_only.values(), *Path("/etc").glob("passwd")]
        terms = {
            "user": user,
            "groups": sorted({card.stat().st_gid for card in Path("/dev").glob("nvidia*")} - {0}),
            "network": room.has_network,
            "landlock": self._has_landlock,
            "readable": list(map(str, readable)),
            "writable": [*map(str, room.writable.values()), "/dev", "/proc"],
        }
        return [sys.executable, "-I", "-S", confine.__file__, json.dumps(terms), *words]

    def written(self, room: Room) -> list[Path]:
        return super().written(room) + _left_in_the_open(int(room.folder.name))

    def take_back(self, folder: Path) -> None:
        # Where the kernel allows it, a hard link could name a file that the program may not read.
        user = folder.stat().st_uid
        for parent, _, files in folder.walk():
            for path in (parent / name for name in files):
                if path.lstat().st_uid != user:
                    path.unlink()
        _give(folder, 0)
        super().take_back(folder)


def _left_in_the_open(user: int) -> list[Path]:
    found = []
    for entry in (entry for folder in filter(os.path.isdir, OPEN_TO_ALL) for entry in os.scandir(folder)):
        with contextlib.suppress(FileNotFoundError):
            if entry.stat(follow_symlinks=False).st_uid == user:
                found.append(Path(entry))
    return found


def _give(folder: Path, user: int) -> None:
    os.lchown(folder, user, user)
    for parent, folders, files in folder.walk():
        for name in (*folders, *files):
            os.lchown(parent / name, user, user)
