"""A worker's requests to the service, every one of which may be repeated."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from pydantic import BaseModel

from keepgate.client import Client, ServiceError

JSON = {"Content-Type": "application/json"}
LONGEST_PAUSE_SECONDS = 2.0


def send(client: Client, path: str, message: BaseModel, **options: Any) -> Any:
    return client.request("POST", path, content=message.model_dump_json(), headers=JSON, **options)


def has_status(error: Exception, *statuses: HTTPStatus) -> bool:
    """Whether the service itself answered with one of these. A proxy's answer says nothing of the lab."""
    return isinstance(error, ServiceError) and error.is_own and error.status in statuses


def pauses() -> Iterator[float]:
    pause = 0.05
    while True:
        yield pause
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
