"""The lab's time, which never goes back and does not follow a passing jump of the system clock."""

import logging
import threading
import time
from datetime import UTC, datetime

# How far ahead the system clock must be, and for how long, before it is believed.
TOLERANCE_SECONDS, BELIEVED_AFTER_SECONDS = 1, 60
# While the lab's time is ahead, it runs this much slower, until the system clock has caught up.
SLOWING = 0.01

log = logging.getLogger(__name__)


class Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._time, self._ticks = time.time(), time.monotonic()
        self._behind_since: float | None = None

    def now(self) -> datetime:
        with self._lock:
            ticks, system = time.monotonic(), time.time()
            passed, self._ticks = max(0, ticks - self._ticks), ticks
            lead = system - (self._time + passed)
            if lead <= TOLERANCE_SECONDS:
                self._behind_since = None
                self._time += passed + max(lead, -SLOWING * passed)
            else:
                self._time += passed
                self._behind_since = self._behind_since or ticks
                if ticks - self._behind_since >= BELIEVED_AFTER_SECONDS:
                    log.warning("the system clock has moved %d s ahead, and the lab's time follows it", lead)
                    self._time = system
            return datetime.fromtimestamp(self._time, UTC)

    def reach(self, moment: datetime) -> None:
        """Move on to a time that is already on record, written by another process or before a restart."""
        with self._lock:
            self._time = max(self._time, moment.timestamp())
