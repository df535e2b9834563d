"""Why the owner stopped a run: the words are in the stop's own entry, not in the run's record."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from keepgate.entries.releases import Stopped
from keepgate.ledger import Kind
from keepgate_service.context import Db
from keepgate_service.models import LedgerEntry
from keepgate_service.states import Status
from keepgate_service.store.ledger import read_data


def add_stop_reasons(db: Db, runs: Sequence[dict[str, Any]]) -> None:
    """Carry on the `reason` of each stopped run with what the owner wrote."""
    stopped = {run["id"]: run for run in runs if run["status"] == Status.STOPPED}
    if not stopped:
        return
    sheets = {run["sheet"] for run in stopped.values()}
    lines = select(LedgerEntry.line).where(LedgerEntry.kind == Kind.STOPPED, LedgerEntry.sheet.in_(sheets))
    for line in db.scalars(lines.order_by(LedgerEntry.seq)):
        stop = read_data(line, Stopped)
        for number in stopped.keys() & stop.runs if stop.reason else ():
            stopped.pop(number)["reason"] += f": {stop.reason}"
