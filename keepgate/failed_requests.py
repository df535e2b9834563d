"""The ways in which a request to the service fails, and which of them are worth another try."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from keepgate.errors import KeepgateError

PROBLEM_PREFIX = "urn:keepgate:"
# The service says these of a request that something damaged or sent astray, not of what it carried.
MISDELIVERED = ("http", "cut_short", "incomplete", "damaged")
TRANSFER_OUTAGE_SECONDS = 30
LONGEST_PAUSE_SECONDS = 2.0
TRIES_AT_A_FAULT = 3


class ServiceError(KeepgateError):
    """The request was refused. `problem` is the service's RFC 9457 answer, and `code` its reason.

    `is_own` is false if the answer came from a proxy or another program, and not from the service.
    """

    def __init__(self, status: int, problem: dict[str, Any]) -> None:
        super().__init__(problem.get("detail") or problem.get("title") or f"the service answered {status}")
        self.status = status
        self.problem = problem
        self.is_own = "type" in problem
        self.code = problem.get("type", "bad_answer").removeprefix(PROBLEM_PREFIX)


class Unreachable(KeepgateError):
    """No whole answer came. The request may or may not have taken effect."""

    code = "unreachable"


def is_transient(error: Exception) -> bool:
    """Whether the same request may yet succeed: anything but the service's own refusal of what it asks."""
    if not isinstance(error, ServiceError):
        return isinstance(error, Unreachable)
    return (
        not error.is_own
        or error.code in MISDELIVERED
        or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        or error.status == HTTPStatus.TOO_MANY_REQUESTS
    )


def is_service_fault(error: Exception) -> bool:
    """Whether the service failed at this one request, as it may do every time, while it serves others."""
    return isinstance(error, ServiceError) and error.code == "internal"


def is_too_large_for_proxy(error: Exception) -> bool:
    too_large = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    return isinstance(error, ServiceError) and not error.is_own and error.status == too_large


def pauses() -> Iterator[float]:
    pause = 0.05
    while True:
        yield pause
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


class Patience:
    """Lets a transfer that is under way outlast a short outage."""

    def __init__(self, seconds: float = TRANSFER_OUTAGE_SECONDS) -> None:
        self._until, self._pauses = time.monotonic() + seconds, pauses()

    def wait_after(self, error: KeepgateError) -> None:
        is_lasting = is_too_large_for_proxy(error) or error.code == "no_room"
        if is_lasting or not is_transient(error) or time.monotonic() > self._until:
            raise error
        time.sleep(next(self._pauses))
