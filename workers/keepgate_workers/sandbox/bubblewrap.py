"""The sandbox of choice: namespaces in which nothing exists but what is put there."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from keepgate_workers.sandbox.code import Code
from keepgate_workers.sandbox.rooms import Room, Sandbox

INSIDE = Path("/keepgate")
USER_ID = 1000
# A few files are quickly copied, and in a copy, unlike an overlay, a program can rename the code's folders.
MOST_FILES_COPIED = 500
# What libraries look up to learn who and where they are.
OWN_FILES = {
    "passwd": f"lab:x:{USER_ID}:{USER_ID}::/tmp:/bin/sh\n",
    "group": f"lab:x:{USER_ID}:\n",
    "hosts": "127.0.0.1 localhost keepgate\n",
}


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    def __init__(self, home: Path, program: str) -> None:
        super().__init__(home)
        self._program = program
        self._has_overlays: bool | None = None

    def supply(self, room: Room, code: Code) -> None:
        if len(code.files) > MOST_FILES_COPIED and self._can_overlay(room.folder):
            room.under_code = code.shared_copy
        else:
            super().supply(room, code)

    def _can_overlay(self, scratch: Path) -> bool:
        """That takes bubblewrap 0.11, Linux 5.11, and a file system that is not itself an overlay."""
        if self._has_overlays is None:
            with self.room(scratch) as room:
                room.under_code = room.run
                probe = subprocess.run(self.confined(room, ["/bin/true"]), env={}, capture_output=True)
            self._has_overlays = not probe.returncode
        return self._has_overlays

    def inside(self, room: Room, name: str) -> Path:
        return Path("/tmp") if name == "tmp" else INSIDE / name

    def confined(self, room: Room, words: Sequence[str]) -> list[str]:
        options: list[object] = ["--unshare-all", "--unshare-user", "--uid", USER_ID, "--gid", USER_ID]
        options += ["--cap-drop", "ALL", "--new-session", "--hostname", "keepgate"]
        options += ["--share-net"] * room.has_network
        # In memory, these two would escape the limits. On disk they count as output.
        options += ["--proc", "/proc", "--dev", "/dev", "--bind", room.writable["tmp"], "/dev/shm"]
        for name, path in room.writable.items():
            if name == "code" and room.under_code:
                (work := room.folder / "overlay").mkdir(exist_ok=True)
                options += [
                    "--overlay-src",
                    room.under_code,
                    "--overlay",
                    path,
                    work,
                    self.inside(room, name),
                ]
            else:
                options += ["--bind", path, self.inside(room, name)]
        for name, path in room.read_only.items():
            options += ["--ro-bind", path, self.inside(room, name)]
        for name, text in OWN_FILES.items():
            (room.folder / name).write_text(text)
            options += ["--ro-bind", room.folder / name, Path("/etc", name)]
        home = self.home.resolve()
        for path in _mount_points(room.shared_paths()):
            options += ["--ro-bind", path, path]
            if home.is_relative_to(path.resolve()) and home.exists():
                hidden = path / home.relative_to(path.resolve())
                options += ["--tmpfs", hidden, "--remount-ro", hidden]
        for device in (*Path("/dev").glob("nvidia*"), *Path("/dev").glob("dxg")) if room.has_gpu else ():
            options += ["--dev-bind", device, device]
        options += ["--remount-ro", "/dev", "--remount-ro", os.sep, "--chdir", self.inside(room, "code")]
        return [self._program, *map(str, options), "--", *words]


def _mount_points(paths: Sequence[Path]) -> list[Path]:
    """A path within another comes with it, and may be a link, which takes no mount: its target does."""
    given = set(paths)
    outer = [path for path in paths if given.isdisjoint(path.parents)]
    targets = dict.fromkeys(path.resolve() for path in paths if path not in outer)
    return outer + [target for target in targets if not any(map(target.is_relative_to, outer))]
