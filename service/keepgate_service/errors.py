"""The ways in which the service says no. `code` names the reason for programs; the message is for people."""

from keepgate.errors import KeepgateError


class Refusal(KeepgateError):
    """The message starts with the name of what it is `about`. Where that is shown already, use `reason`."""

    status: int
    code: str

    def __init__(self, reason: str, code: str | None = None, *, about: str | None = None) -> None:
        super().__init__(f"{about}: {reason}" if about else reason, code=code)
        self.reason = reason


class Unauthorized(Refusal):
    status, code = 401, "unauthorized"


class Forbidden(Refusal):
    status, code = 403, "forbidden"


class NotFound(Refusal):
    status, code = 404, "not_found"


class Conflict(Refusal):
    status, code = 409, "conflict"


class Gone(Refusal):
    status, code = 410, "gone"


class TooLarge(Refusal):
    status, code = 413, "too_large"


class Invalid(Refusal):
    status, code = 422, "invalid"


class TooMany(Refusal):
    status, code = 429, "too_many"


class NoRoom(Refusal):
    status, code = 507, "no_room"
