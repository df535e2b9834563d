"""The base of every error that Keepgate raises on purpose, and how a program is told of one."""

from typing import Any


class KeepgateError(Exception):
    """Its message is fit to show a user: what was wrong, where, and what to do next.

    `code` names the kind of failure for programs. It stays the same when the message is reworded.
    """

    code = "invalid"

    def __init__(self, *args: object, code: str | None = None) -> None:
        super().__init__(*args)
        if code:
            self.code = code


def failure(error: KeepgateError | OSError) -> dict[str, Any]:
    """What `--json` and the MCP server answer: `error` and `code`, with any details that the error has."""
    if isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return {"error": message, "code": "system"}
    if problems := getattr(error, "problems", ()):
        return {"error": str(error), "code": "sheet", "errors": [each.model_dump() for each in problems]}
    return {**getattr(error, "problem", {}), "error": str(error), "code": error.code}
