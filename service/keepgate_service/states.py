"""The states of sheets and runs, and every move between them. The tables refuse any other move."""

from collections.abc import Mapping
from enum import StrEnum


class SheetState(StrEnum):
    STAGED = "staged"
    FIT = "fit"
    NOT_FIT = "not_fit"
    RELEASED = "released"
    RUNNING = "running"
    CONFIRMING = "confirming"
    DECIDED = "decided"
    WITHDRAWN = "withdrawn"


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAULT = "fault"
    FAILED = "failed"


UNSTARTED = (SheetState.STAGED, SheetState.FIT, SheetState.NOT_FIT, SheetState.RELEASED)
STARTED = (SheetState.RUNNING, SheetState.CONFIRMING, SheetState.DECIDED)
LIVE = (SheetState.RELEASED, SheetState.RUNNING, SheetState.CONFIRMING)
OPEN = (Status.QUEUED, Status.RUNNING)

Moves = Mapping[str | None, set[str]]
"""From each state, and from None for a new row, the states that may come next."""

SHEET_MOVES: Moves = {
    None: {SheetState.STAGED},
    # An amendment stages a sheet again.
    SheetState.STAGED: {SheetState.STAGED, SheetState.FIT, SheetState.NOT_FIT, SheetState.WITHDRAWN},
    SheetState.FIT: {SheetState.STAGED, SheetState.NOT_FIT, SheetState.RELEASED, SheetState.WITHDRAWN},
    SheetState.NOT_FIT: {SheetState.STAGED, SheetState.WITHDRAWN},
    # Amending, rejecting or withdrawing a released sheet first voids its release.
    SheetState.RELEASED: {SheetState.RUNNING, SheetState.FIT, SheetState.STAGED},
    SheetState.RUNNING: {SheetState.RUNNING, SheetState.CONFIRMING, SheetState.DECIDED},
    SheetState.CONFIRMING: {SheetState.CONFIRMING, SheetState.DECIDED},
    # Only by the owner's retry.
    SheetState.DECIDED: {SheetState.RUNNING, SheetState.CONFIRMING},
    SheetState.WITHDRAWN: set(),
}

RUN_MOVES: Moves = {
    None: {Status.QUEUED},
    Status.QUEUED: {Status.RUNNING, Status.STOPPED},
    Status.RUNNING: {Status.QUEUED, Status.FINISHED, Status.STOPPED, Status.FAULT, Status.FAILED},
    Status.FAILED: {Status.QUEUED},
    Status.FINISHED: set(),
    Status.STOPPED: set(),
    Status.FAULT: set(),
}


class WrongMove(RuntimeError):
    """A bug in the service: the gate should have refused the step. Its transaction is rolled back."""


def checked_move(moves: Moves, what: str, old: str | None, new: str) -> str:
    if new not in moves[old]:
        raise WrongMove(f"{what} cannot go from {old} to {new}")
    return new
