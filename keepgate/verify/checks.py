"""The checks that no later entry depends on: a release's signature, and a verdict's working.

They are about half of the work, so a second process may make them while the replay goes on.
"""

import contextlib
import multiprocessing
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection

from keepgate.verify.faults import FAULTS, Place, VerifyError, refusal

Check = Callable[..., str | None]
"""It raises if its entry is unsound, and may give a word to be counted."""


class Checks:
    """Makes each at once."""

    def __init__(self) -> None:
        self.place = Place(0)
        """Of the entry that is being replayed."""
        self.counts = Counter[str | None]()

    def make(self, check: Check, *arguments: object) -> None:
        self.counts[check(*arguments)] += 1


class _SentChecks(Checks):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def make(self, check: Check, *arguments: object) -> None:
        self._connection.send((self.place, check, arguments))

    def wait(self) -> None:
        self._connection.send(None)
        try:
            self.counts, fault = self._connection.recv()
        except EOFError:
            raise ChildProcessError("the process that checks verdicts died; verify again") from None
        if fault:
            raise fault


@contextlib.contextmanager
def checks_in_second_process() -> Iterator[Checks]:
    """It forks, so the caller must have no other thread. Its checks are all made by the end of the block."""
    processes = multiprocessing.get_context("fork")
    ours, theirs = processes.Pipe()
    process = processes.Process(target=_make_checks, args=(theirs, ours))
    with theirs:
        process.start()
    checks = _SentChecks(ours)
    try:
        yield checks
    except VerifyError:
        # A check that is still waiting was of an earlier entry, so its fault comes first.
        checks.wait()
        raise
    else:
        checks.wait()
    finally:
        ours.close()
        process.join()


def _make_checks(connection: Connection, other_end: Connection) -> None:
    """Until told that there are no more, or until the first process has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    other_end.close()
    checks, fault = Checks(), None
    with contextlib.suppress(EOFError, OSError):
        for place, check, arguments in iter(connection.recv, None):
            try:
                if not fault:
                    checks.make(check, *arguments)
            except FAULTS as error:
                fault = refusal(place, error)
        connection.send((checks.counts, fault))
