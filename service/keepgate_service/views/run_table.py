"""Runs as CSV."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python
from sqlalchemy import bindparam, select

from keepgate.display import unquoted
from keepgate.numbers import UNSIGNED
from keepgate_service.context import Db, Service
from keepgate_service.models import Run
from keepgate_service.paging import MAX_LIMIT
from keepgate_service.store.arm_settings import settings_by_arm
from keepgate_service.store.sheets import canonicals_of
from keepgate_service.views.run_lists import RunFilter, all_ids, described, narrowed, sheets_of
from keepgate_service.views.runs import FIELDS, STATES

_STATES_OF = STATES.where(Run.id.in_(bindparam("runs")))


class Columns(NamedTuple):
    fields: Sequence[str]
    settings: Sequence[str]
    metrics: Sequence[str]

    def header(self) -> list[str]:
        taken = {*FIELDS, "metrics_step"}
        metrics = (f"metric_{name}" if name in taken else name for name in self.metrics)
        return [
            *self.fields,
            *(f"setting.{name}" for name in self.settings),
            "metrics_step",
            *map(_cell, metrics),
        ]

    def row(self, run: dict[str, Any], settings: list[object]) -> list[object]:
        # The other fields are names and numbers, which CSV writes as JSON does.
        run["reason"] = _cell(run["reason"])
        run["started_at"], run["ended_at"] = to_jsonable_python((run["started_at"], run["ended_at"]))
        metrics = map(run["metrics"].get, self.metrics)
        return [*map(run.get, self.fields), *settings, run["metrics_step"], *metrics]

    def settings_of(self, run: dict[str, Any]) -> list[object]:
        values = (run["settings"].get(name, "") for name in self.settings)
        return [value if type(value) is int else _cell(unquoted(value)) for value in values]


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula and not re.fullmatch(f"-{UNSIGNED}", value) else value


def _every_column(db: Db, wanted: RunFilter) -> Columns:
    """Each setting and metric that some matching run has."""
    metrics: dict[str, Any] = {}
    arms = set()
    matching = narrowed(db, select(Run.sheet, Run.arm, Run.metrics), wanted)
    for sheet, arm, scores in db.connection().execute(matching.execution_options(yield_per=MAX_LIMIT)):
        arms.add((sheet, arm))
        metrics |= scores
    settings: set[str] = set()
    for sheets in itertools.batched({sheet for sheet, _ in arms}, MAX_LIMIT // 10):
        for sheet, canonical in canonicals_of(db, sheets).items():
            found = settings_by_arm(canonical)
            settings.update(*(found[arm].settings for arm in found if (sheet, arm) in arms))
    return Columns([field for field in FIELDS if field != "metrics"], sorted(settings), list(metrics))


def runs_csv(service: Service, wanted: RunFilter, columns: Columns | None = None) -> Iterator[str]:
    """Every matching run. A filter is refused here, before any of the answer is sent."""
    with service.read() as db:
        ids = all_ids(db, wanted)
        return _lines(service, ids, columns or _every_column(db, wanted))


def _lines(service: Service, ids: list[int], columns: Columns) -> Iterator[str]:
    yield _as_csv([columns.header()])
    for batch in itertools.batched(ids, MAX_LIMIT):
        with service.read() as db:
            rows = db.ask(_STATES_OF, runs=batch).all()
            runs = {run["id"]: run for run in described(db, rows, sheets_of(db, rows))}
        one_of_each_arm = {(run["sheet"], run["arm"]): run for run in runs.values()}
        settings = {arm: columns.settings_of(run) for arm, run in one_of_each_arm.items()}
        yield _as_csv(
            [columns.row(run, settings[run["sheet"], run["arm"]]) for run in map(runs.__getitem__, batch)]
        )


def _as_csv(rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
