"""Requests to the service, and which of their failures are worth repeating."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from pydantic import BaseModel

from keepgate.client import Client, ServiceError, Unreachable

JSON = {"Content-Type": "application/json"}
LONGEST_PAUSE_SECONDS = 2.0


def send(client: Client, path: str, message: BaseModel, **options: Any) -> Any:
    return client.request("POST", path, content=message.model_dump_json(), headers=JSON, **options)


def has_status(error: Exception, *statuses: HTTPStatus) -> bool:
    return isinstance(error, ServiceError) and error.status in statuses


def is_passing(error: Exception) -> bool:
    """The service is down, busy or out of disk. Every request of a worker may be repeated."""
    return (
        isinstance(error, Unreachable)
        or has_status(error, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        or (isinstance(error, ServiceError) and error.status >= HTTPStatus.INTERNAL_SERVER_ERROR)
    )


def pauses() -> Iterator[float]:
    pause = 0.05
    while True:
        yield pause
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
