"""For a report: each attempt at a sheet's runs, and at its slice, that was not simply the only one."""

from sqlalchemy import bindparam, select

from keepgate.entries.causes import Explained
from keepgate.entries.runs import Attempt, AttemptEnded
from keepgate.ledger import Kind
from keepgate_service.context import Db
from keepgate_service.models import LedgerEntry, Run
from keepgate_service.runs.records import attempts_by_run
from keepgate_service.store.ledger import read_data

_NOTABLE = (
    select(Run.id, Run.arm, Run.seed)
    .where(Run.sheet == bindparam("name"), (Run.attempt > 1) | Run.reason.is_not(None))
    .order_by(Run.id)
)
_ENDINGS = (
    select(LedgerEntry.line)
    .filter_by(sheet=bindparam("name"), kind=Kind.ATTEMPT_ENDED)
    .order_by(LedgerEntry.seq)
)


def attempt_rows(db: Db, sheet: str, *, invited: bool) -> list[list[str]]:
    """Each has the run, the attempt's number, how it ended, why, and what became of its training."""

    def why(ended: Explained) -> str:
        """It may name a worker, which an invited reviewer is not told of."""
        return "" if invited else ended.why or ""

    runs = db.ask(_NOTABLE, name=sheet).all()
    attempts = attempts_by_run(db, [run.id for run in runs]) if runs else {}
    rows = [
        [f"{run.arm}, seed {run.seed}", str(each.number), each.outcome or "", why(each), _training(each)]
        for run in runs
        for each in attempts[run.id]
    ]
    ended = (read_data(line, AttemptEnded) for line in db.ask(_ENDINGS, name=sheet).scalars())
    for number, entry in enumerate((entry for entry in ended if not entry.runs), 1):
        rows.append(["scoring the slice", str(number), entry.outcome, why(entry), ""])
    return rows


def _training(attempt: Attempt) -> str:
    said = [] if attempt.resumed_from is None else [f"went on from step {attempt.resumed_from:,}"]
    if attempt.set_aside:
        last = attempt.set_aside[-1]
        metrics = ", ".join(f"{name} {value}" for name, value in last.metrics.items())
        said.append(f"set aside, having reached step {last.step:,} with {metrics}")
    return "; ".join(said)
