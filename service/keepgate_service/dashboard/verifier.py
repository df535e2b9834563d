"""Whether the ledger verifies, worked out in the background by the command that anyone would run.

It is a process of its own, so that pages and workers' reports do not share an interpreter with it.
"""

import contextlib
import json
import logging
import sys
import threading
from dataclasses import dataclass
from datetime import datetime, timedelta
from subprocess import DEVNULL, PIPE, Popen

from keepgate.entries.lab import Head
from keepgate.verify.ledger import Verified
from keepgate_service.context import Service
from keepgate_service.runs.verdicts import settle_all
from keepgate_service.store import ledger

# Old entries can be tampered with while the head stays the same.
STALE = timedelta(minutes=5)
# A page left open on a busy lab keeps a core at work for no more than one part in this many.
REST = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    """With neither `verified` nor `fault`, the check could not be made, which says nothing of the ledger."""

    head: Head
    began: datetime
    ended: datetime
    verified: Verified | None = None
    fault: str | None = None


class Verifier:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._working = threading.Lock()
        self._trusted_head: str | None = None
        self.last: Check | None = None

    @property
    def is_working(self) -> bool:
        return self._working.locked()

    def is_due(self, head: Head) -> bool:
        if (last := self.last) is None:
            return True
        rested = self._service.clock() - last.ended
        return rested > REST * (last.ended - last.began) and (last.head != head or rested > STALE)

    def start(self, head: Head) -> None:
        if self._working.acquire(blocking=False):
            threading.Thread(target=self._check, args=(head,), name="verifier", daemon=True).start()

    def _check(self, head: Head) -> None:
        began, verified, fault = self._service.clock(), None, None
        try:
            head = settle_all(self._service)
            answer = json.loads(self._verify(head))
            if answer.pop("verified", False):
                verified = Verified.model_validate(answer)
                self._trusted_head = verified.head
            elif answer["code"] in ("internal", "system", "interrupted"):
                log.error("the ledger could not be checked: %s", answer["error"])
            else:
                fault = answer["error"]
        except Exception:
            log.exception("the ledger could not be checked")
        finally:
            self.last = Check(head, began, self._service.clock(), verified, fault)
            self._working.release()

    def _verify(self, head: Head) -> bytes:
        # The head that verified before must still be there, which catches a tail that was cut or rewritten.
        saved = ["--head", self._trusted_head] if self._trusted_head else []
        command = [sys.executable, "-P", "-m", "keepgate", "verify", "/dev/stdin", "--json", *saved]
        with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as child:
            assert child.stdin and child.stdout
            # It stops reading at the first entry that is at fault.
            with contextlib.suppress(BrokenPipeError), child.stdin:
                child.stdin.writelines(map(str.encode, ledger.export(self._service, head.seq)))
            return child.stdout.read()
