"""Why the service ended a run or an attempt. The ledger holds a code and values, so the words may change."""

from typing import Any

from keepgate.structs import Struct, as_json, from_json

WORDS = {
    "stop_rule": "the stop rule {rule} held",
    "owner_stopped": "the owner stopped it",
    "lease_lapsed": "the lease lapsed: {pod} fell silent",
    "restored": "the lab was restored from a backup",
    "pod_left": "its pod left",
    "pod_restarted": "its worker died and was started again",
    "no_last_checkpoint": "it ended at step {step} of {last_step}, with no last checkpoint",
    "not_finite": "a metric that it reported is not finite",
    "no_model": "it ended with no model",
    "model_lost": "its model was lost after its last score, and training it again gave {result}",
    "stopped_unasked": "the worker stopped it, but no stop rule holds and the owner did not ask",
}


class EndCause(Struct):
    code: str
    values: dict[str, int | str] = {}

    def __post_init__(self) -> None:
        try:
            str(self)
        except KeyError as error:
            raise ValueError(f"the cause has no {error}") from None

    def __str__(self) -> str:
        return WORDS[self.code].format_map(self.values)


def cause(code: str, **values: int | str) -> EndCause:
    return EndCause(code=code, values=values)


class Explained(Struct, kw_only=True):
    """Something that ended, and why."""

    reason: str | None = None
    """What the worker or its trainer said. Format 1 has the service's own words here too."""
    cause: EndCause | None = None
    """What the service found."""

    @property
    def why(self) -> str | None:
        return str(self.cause) if self.cause else self.reason


def explanation(why: EndCause | str) -> dict[str, Any]:
    """The fields of `Explained` as JSON, for a cause or for a worker's own words."""
    return {"reason": why} if isinstance(why, str) else {"reason": None, "cause": as_json(why)}


def explained_in(data: dict[str, Any]) -> Explained:
    return from_json({"reason": data.get("reason"), "cause": data.get("cause")}, Explained)


def with_reason(data: dict[str, Any]) -> dict[str, Any]:
    """The JSON of something `Explained`, with its cause put into words as `reason`, for display."""
    return data | {"reason": explained_in(data).why}
