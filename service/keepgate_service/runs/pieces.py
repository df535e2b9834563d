"""A large report is taken in several short transactions, so that no other write waits long for it.

Each piece holds whole runs. If a later one fails, the worker sends the report again, which does no harm.
"""

from collections.abc import Iterator

from keepgate.protocol import Directions, Report, RunReport
from keepgate.sheet.model import Sheet
from keepgate_service.context import Service
from keepgate_service.runs import preparing, reports, transient_files
from keepgate_service.store.accounts import Caller

CHECKPOINTS_IN_A_PIECE = 200


def take_in_pieces(service: Service, caller: Caller, claim: str, report: Report) -> Directions:
    prepared, directions = preparing.prepare(service, caller, claim, report), Directions()
    endings = {part.run: part.end for part in report.runs if part.end}
    if failed := {run: end.reason for run, end in endings.items() if end.outcome == "error"}:
        transient_files.forget_lost_snapshots(service, failed)
    for piece in _pieces(report, prepared.definition):
        with service.write() as db:
            given = reports.take_report(db, caller, claim, piece, prepared)
            transient_files.note_snapshots(db, claim, piece)
        directions.stop += given.stop
        directions.lost += given.lost
    if any(part.snapshot or part.end for part in report.runs):
        transient_files.clear(service)
    return directions


def _pieces(report: Report, definition: Sheet) -> Iterator[Report]:
    """The report in one or more pieces. Ending a run costs as much as all the checkpoints in its record."""
    runs: list[RunReport] = []
    size = 0
    for part in report.runs:
        cost = len(part.checkpoints) + (len(definition.checkpoints) if part.end else 0)
        if runs and size + cost > CHECKPOINTS_IN_A_PIECE:
            yield report.model_copy(update={"runs": runs})
            runs, size = [], 0
        runs.append(part)
        size += cost
    yield report.model_copy(update={"runs": runs})
