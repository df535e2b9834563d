"""The checkpoints that a run has on record, read as they are needed.

A report then costs the same however many came before it.
"""

from base64 import b64encode
from collections.abc import Iterator, Mapping

from sqlalchemy import bindparam, func, select

from keepgate.rules.results import INLINE, Scores
from keepgate_service.context import Db
from keepgate_service.models import Checkpoint, Run

LAST_CHECKPOINT = select(func.max(Checkpoint.step)).where(Checkpoint.run == Run.id).scalar_subquery()
_LAST = select(Run.id, LAST_CHECKPOINT).where(Run.id.in_(bindparam("runs")))
_STEPS = select(Checkpoint.step).where(Checkpoint.run == bindparam("run"))
_POINT = select(Checkpoint.metrics, Checkpoint.by_row, Checkpoint.hits).where(
    Checkpoint.run == bindparam("run"), Checkpoint.step == bindparam("step")
)


class Recorded(Mapping[int, Scores]):
    def __init__(self, db: Db, run: int, last: int | None) -> None:
        self._db, self._run = db, run
        self._known: dict[int, Scores] = {}
        self.last = -1 if last is None else last
        """The latest step on record, or -1."""

    def add(self, step: int, scores: Scores) -> None:
        self._known[step], self.last = scores, max(self.last, step)

    def __getitem__(self, step: int) -> Scores:
        if step not in self._known and step <= self.last:
            for row in self._db.ask(_POINT, run=self._run, step=step):
                self._known[step] = Scores(
                    row.metrics, INLINE + b64encode(row.hits).decode() if row.hits else row.by_row
                )
        return self._known[step]

    def __iter__(self) -> Iterator[int]:
        return iter(sorted({*self._known, *self._db.ask(_STEPS, run=self._run).scalars()}))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def last_checkpoints(db: Db, runs: list[int]) -> dict[int, int | None]:
    return dict(db.ask(_LAST, runs=runs).all()) if runs else {}


def recorded_of(db: Db, runs: list[int]) -> dict[int, Recorded]:
    return {run: Recorded(db, run, last) for run, last in last_checkpoints(db, runs).items()}
