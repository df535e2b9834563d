"""The checks that no later entry depends on: a release's signature, and a verdict's working.

They are over a third of the work. They are made a few at a time, which is quicker than between entries,
and a second process may make them while the replay goes on.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection

from keepgate.verify.faults import FAULTS, Place, VerifyError, refusal

Check = Callable[..., str | None]
"""It raises if its entry is unsound, and may give a word to be counted."""
Batch = list[tuple[Place, Check, tuple[object, ...]]]

_BATCH_BYTES = 2**18


class Checks:
    def __init__(self) -> None:
        self.counts = Counter[str | None]()
        self.waiting: Batch = []
        self.second_process: Connection | None = None
        self._bytes = 0

    def replayed(self, line: bytes) -> None:
        """What waits is bounded by the size of the entries that it comes from."""
        self._bytes += len(line)
        if self._bytes > _BATCH_BYTES:
            self._start()

    def finish(self) -> None:
        self._start()
        if self.second_process:
            self.second_process.send(None)
            try:
                self.counts, fault = self.second_process.recv()
            except EOFError:
                raise ChildProcessError("the process that checks verdicts died; verify again") from None
            if fault:
                raise fault

    def _start(self) -> None:
        batch, self.waiting, self._bytes = self.waiting, [], 0
        if self.second_process:
            self.second_process.send(batch)
        else:
            self.counts.update(_made(batch))


def _made(batch: Batch) -> Iterator[str | None]:
    for place, check, arguments in batch:
        try:
            yield check(*arguments)
        except FAULTS as error:
            raise refusal(place, error) from None


@contextlib.contextmanager
def checking(*, two_cores: bool) -> Iterator[Checks]:
    """The checks are all made by the end of the block."""
    checks = Checks()
    with _second_process() if two_cores else contextlib.nullcontext() as checks.second_process:
        try:
            yield checks
        except VerifyError:
            # A check that is still waiting was of an earlier entry, so its fault comes first.
            checks.finish()
            raise
        checks.finish()


@contextlib.contextmanager
def _second_process() -> Iterator[Connection]:
    """It forks, so the caller must have no other thread."""
    processes = multiprocessing.get_context("fork")
    ours, theirs = processes.Pipe()
    process = processes.Process(target=_make_checks, args=(theirs, ours))
    with theirs:
        process.start()
    try:
        yield ours
    finally:
        ours.close()
        process.join()


def _make_checks(connection: Connection, other_end: Connection) -> None:
    """Until told that there are no more, or until the first process has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    other_end.close()
    if sys.platform == "linux":
        # It tends to wake a reader on the writer's core, where the two would take turns.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[len(cores) // 2 :])
    counts, fault = Counter[str | None](), None
    with contextlib.suppress(EOFError, OSError):
        for batch in iter(connection.recv, None):
            try:
                counts.update(() if fault else _made(batch))
            except VerifyError as error:
                fault = error
        connection.send((counts, fault))
