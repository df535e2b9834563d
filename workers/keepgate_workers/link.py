"""A worker's requests to the service, every one of which may be repeated."""

from http import HTTPStatus
from typing import Any

from pydantic import BaseModel

from keepgate.client import Client, ServiceError
from keepgate.connection import pauses as pauses

JSON = {"Content-Type": "application/json"}


def send(client: Client, path: str, message: BaseModel, **options: Any) -> Any:
    return client.request("POST", path, content=message.model_dump_json(), headers=JSON, **options)


def has_status(error: Exception, *statuses: HTTPStatus) -> bool:
    """Whether the service itself answered with one of these. A proxy's answer says nothing of the lab."""
    return isinstance(error, ServiceError) and error.is_own and error.status in statuses
