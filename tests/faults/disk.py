"""A disk that can be filled: a small tmpfs where one may be mounted, else a limit on the size of files."""

import contextlib
import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path


class Disk:
    def __init__(self, size):
        self._size = size

    def __enter__(self):
        # Not under pytest's folder, which PostgreSQL's user may not enter.
        self._folder = tempfile.TemporaryDirectory(prefix="keepgate-disk-")
        self.path = Path(self._folder.name)
        mount = ["mount", "-t", "tmpfs", "-o", f"size={self._size},mode=755", "tmpfs", self.path]
        self.is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
        self.path.chmod(0o755)
        return self

    def __exit__(self, *_):
        if self.is_mounted:
            subprocess.run(["umount", "--lazy", self.path], check=True)
        self._folder.cleanup()

    @contextlib.contextmanager
    def full(self, process):
        """With no tmpfs, it is full for that process alone."""
        if self.is_mounted:
            with tempfile.TemporaryFile(dir=self.path, buffering=0) as ballast:
                # Reserving space is quicker than writing it.
                with contextlib.suppress(OSError):
                    os.posix_fallocate(ballast.fileno(), 0, max(1, shutil.disk_usage(self.path).free - 2**22))
                ballast.seek(0, os.SEEK_END)
                with contextlib.suppress(OSError):
                    while True:
                        ballast.write(bytes(2**20))
                yield
        elif process.poll() is None:
            before = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
            yield
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, before)
        else:
            yield
