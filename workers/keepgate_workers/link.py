"""A worker's requests to the service, every one of which may be repeated."""

import json
from http import HTTPStatus
from typing import Any

from pydantic import BaseModel, ValidationError

from keepgate.client import Client, ServiceError, Unreachable

JSON = {"Content-Type": "application/json"}


def read[Answer: BaseModel](answer: object, kind: type[Answer]) -> Answer:
    """What is not in the service's form came from something else, such as a proxy, so it is transient."""
    try:
        return kind.model_validate_json(json.dumps(answer))
    except ValidationError as error:
        raise Unreachable(
            f"the answer is not one that this worker knows: {error.errors()[0]['msg']}"
        ) from error


def send[Answer: BaseModel](
    client: Client, path: str, message: BaseModel, kind: type[Answer], **options: Any
) -> Answer:
    return read(
        client.request("POST", path, content=message.model_dump_json(), headers=JSON, **options), kind
    )


def has_status(error: Exception, *statuses: HTTPStatus) -> bool:
    """Whether the service itself answered with one of these. A proxy's answer says nothing of the lab."""
    return isinstance(error, ServiceError) and error.is_own and error.status in statuses
