"""From the lines that a trainer's processes print to one checkpoint for each step."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from keepgate.protocol import Checkpoint
from keepgate_workers.programs.lines import BadReport, Line, LineReader, read_checkpoint
from keepgate_workers.scored import Scored

# Another process may still add to a step after the first has gone on to the next.
SETTLE_SECONDS = 1.0
BY_ROW = "the results by row"


@dataclass
class _Step:
    point: Scored
    quotes: dict[str, str] = field(default_factory=dict)
    """The line that gave each metric, and the results by row."""
    added_at: float = 0.0
    conflict: str | None = None


class Curve:
    def __init__(
        self, steps: Sequence[int], declared: Sequence[str], rows: int, *, needs_hits: bool, has_end: bool
    ) -> None:
        """Unless the sheet `has_end`, the last of `steps` stands for the highest step that is reported."""
        self._declared, self._rows, self._needs_hits, self.has_end = declared, rows, needs_hits, has_end
        self._last = steps[-1]
        self._registered = frozenset(steps if has_end else ())
        self._steps: dict[int, _Step] = {}
        self._waiting: set[int] = set()
        self.furthest = -1
        self.reader = LineReader(declared, needs_steps=has_end)

    def take(self, line: Line) -> None:
        """A line for a step that the sheet did not register shows only progress."""
        self.furthest = max(self.furthest, line.step)
        if not line.fields.keys() & {"metrics", "model", "hits", "by_row"}:
            return
        if self.has_end and line.step not in self._registered:
            return
        if not self.has_end and line.step != max(self._steps, default=None):
            if line.step < max(self._steps, default=0):
                return
            self._steps.clear()
            self._waiting.clear()
        if line.step not in self._steps:
            self._steps[line.step] = _Step(Scored(step=line.step, metrics={}))
            self._waiting.add(line.step)
        step = self._steps[line.step]
        _merge(step, read_checkpoint(line, self._declared, self._rows), line.quote)
        if step.conflict and self.has_end:
            raise BadReport(step.conflict)

    def is_waiting_for(self, step: int) -> bool:
        """Whether something reported for this step or an earlier one has not been handed on yet."""
        return self.has_end and any(waiting <= step for waiting in self._waiting)

    def ready(self, *, has_ended: bool) -> Iterator[Checkpoint]:
        """Each checkpoint once, in order, as soon as nothing more is expected for it."""
        for number in sorted(self._waiting):
            step = self._steps[number]
            if not (has_ended or (self.has_end and self._is_settled(step))):
                return
            if step.conflict:
                raise BadReport(step.conflict)
            self._waiting.remove(number)
            yield step.point.model_copy(update={"step": number if self.has_end else self._last}, deep=True)

    def _is_settled(self, step: _Step) -> bool:
        point = step.point
        if len(point.metrics) == len(self._declared) and (
            point.hits or point.columns or not self._needs_hits
        ):
            return True
        return self.furthest > point.step and time.monotonic() > step.added_at + SETTLE_SECONDS


def _merge(step: _Step, given: Scored, quote: str) -> None:
    """The first value of each result stays. A second that differs is noted as the step's conflict."""
    point = step.point
    agrees = {name: point.metrics.setdefault(name, value) == value for name, value in given.metrics.items()}
    if given.hits or given.columns:
        point.hits = point.hits or given.hits
        columns = [point.columns.setdefault(name, values) == values for name, values in given.columns.items()]
        agrees[BY_ROW] = given.hits in (None, point.hits) and all(columns)
    for name, is_same in agrees.items():
        first = step.quotes.setdefault(name, quote)
        if not (is_same or step.conflict):
            step.conflict = (
                f"it gave two values for {name} at step {point.step}, in `{first}` and `{quote}`; "
                "report each from one process only"
            )
    step.added_at = time.monotonic()
