"""What a worker reports on its claim. None of its conclusions is taken on trust."""

from collections import defaultdict
from typing import Any

from sqlalchemy import bindparam, insert, select

from keepgate import protocol
from keepgate.entries.causes import cause, explanation
from keepgate.entries.verdicts import SliceScore
from keepgate.protocol import Directions, Ending, RunReport
from keepgate.records import baseline_scores, hits_text
from keepgate.rules.results import Scores, metric_value
from keepgate.rules.stops import stop_rule
from keepgate.sheet.model import Sheet
from keepgate_service.context import Db, Service
from keepgate_service.errors import Conflict, Invalid
from keepgate_service.models import Attempt, Checkpoint, Claim, Run, SliceUse
from keepgate_service.runs import leases, verdicts
from keepgate_service.runs.claims import find_claim
from keepgate_service.store.accounts import Caller
from keepgate_service.store.sheets import (
    definition_named,
    definition_of,
    find_sheet,
    manifest_for,
    panel_baselines,
)

Recorded = dict[int, Scores]

_POINTS = select(Checkpoint.run, Checkpoint.step, Checkpoint.metrics, Checkpoint.hits).where(
    Checkpoint.run.in_(bindparam("runs"))
)
_ADD_POINTS = insert(Checkpoint)


def store_files(service: Service, caller: Caller, claim_id: str, report: protocol.Report) -> None:
    """Before the transaction, so that a record never names a file that is not safely on disk."""
    if report.files:
        with service.read() as db:
            if not leases.may_report(db, find_claim(db, caller, claim_id)):
                return
        service.blobs.put_all(report.files)


def take_report(db: Db, caller: Caller, claim_id: str, report: protocol.Report) -> Directions:
    claim = find_claim(db, caller, claim_id)
    ids = list({part.run for part in report.runs})
    definition = definition_named(db, claim.sheet)
    recorded: dict[int, Recorded] = defaultdict(dict)
    for number, step, metrics, hits in db.connection().execute(_POINTS, {"runs": ids}):
        recorded[number][step] = Scores(metrics, hits)
    attempts = {run.id: (run, attempt) for run, attempt in leases.attempts_of(db, claim, ids)}
    leases.renew(db, claim)
    directions, rows = Directions(), []
    ended: dict[int, leases.Ended] = {}
    with db.no_autoflush:
        for part in report.runs:
            run, attempt = attempts.get(part.run, (None, None))
            if run and attempt and leases.holds(attempt, run) and run.id not in ended:
                _check_files(db, part)
                rows += _take_checkpoints(db, definition, run, part, recorded[run.id])
                if part.end:
                    ended[run.id] = run, attempt, _ending(definition, run, part.end, recorded[run.id])
                elif run.stop_rule or run.stopped_by_owner:
                    directions.stop.append(run.id)
                _note_environment(claim, report)
            elif not (run and attempt and _is_repeat(definition, run, attempt, part, recorded[run.id])):
                directions.lost.append(part.run)
        if rows:
            db.connection().execute(_ADD_POINTS, rows)
    if ended:
        leases.end_attempts(db, caller.name, claim, list(ended.values()))
    return directions


def _note_environment(claim: Claim, report: protocol.Report) -> None:
    given = {"device": report.device, "versions": report.versions, "audited": report.audited}
    claim.environment = claim.environment | {key: value for key, value in given.items() if value}


def _check_files(db: Db, part: RunReport) -> None:
    named = [part.snapshot.digest if part.snapshot else None]
    if part.end:
        named += [part.end.model, part.end.log, *part.end.outputs.values()]
    for digest in named:
        if digest and not db.service.blobs.has(digest):
            raise Invalid(f"run {part.run} names the file {digest}, which was never sent", "missing_file")


def _scores(definition: Sheet, given: protocol.Checkpoint | protocol.FreshScore) -> Scores:
    metrics = {name: metric_value(value) for name, value in given.metrics.items()}
    return Scores(metrics, given.hits if definition.needs_hits else None)


def _take_checkpoints(
    db: Db, definition: Sheet, run: Run, part: RunReport, recorded: Recorded
) -> list[dict[str, Any]]:
    """The rows to add. A step that is on record keeps its first value, and a stop rule ends the record."""
    rows, steps = [], definition.arm(run.arm).steps
    for point in sorted(part.checkpoints, key=lambda point: point.step):
        if point.step not in steps:
            raise Invalid(
                f"run {run.id}: the sheet has no checkpoint at step {point.step}", "unregistered_step"
            )
        if point.step in recorded or run.stop_rule:
            continue
        # Leaving a checkpoint out would get a run past its stop rules.
        if definition.stops and (due := next(step for step in steps if step not in recorded)) != point.step:
            raise Invalid(
                f"run {run.id}: step {due} must be reported before step {point.step}", "skipped_step"
            )
        scores = recorded[point.step] = _scores(definition, point)
        row = {"run": run.id, "step": point.step, "metrics": scores.metrics, "hits": scores.hits}
        rows.append(row | {"cell_counts": point.cell_counts})
        if point.step == max(recorded):
            run.metrics, run.step = dict(scores.metrics), max(run.step, point.step)
        if definition.stops:
            baselines = baseline_scores(panel_baselines(db, manifest_for(db, run.dataset)))
            run.stop_rule = stop_rule(definition, run.arm, point.step, recorded, baselines)
    if part.snapshot and run.snapshot_step <= part.snapshot.step <= run.last_step:
        run.snapshot, run.snapshot_step = part.snapshot.digest, part.snapshot.step
    return rows


def _ending(definition: Sheet, run: Run, end: Ending, recorded: Recorded) -> dict[str, Any]:
    """The worker's ending, unless the record belies it."""
    ending, untrue = end.model_dump(), None
    if end.outcome == "finished" and not run.stop_rule:
        if run.last_step not in recorded:
            untrue = cause("no_last_checkpoint", step=max(recorded, default=0), last_step=run.last_step)
        elif not end.model and not definition.is_command:
            untrue = cause("no_model")
    elif end.outcome == "stopped" and not (run.stop_rule or run.stopped_by_owner):
        untrue = cause("stopped_unasked")
    return ending | {"outcome": leases.ERROR} | explanation(untrue) if untrue else ending


def _is_repeat(definition: Sheet, run: Run, attempt: Attempt, part: RunReport, recorded: Recorded) -> bool:
    """Whether a report on an attempt that has ended says only what is on record."""
    if attempt.outcome == leases.LAPSED:
        return False
    if part.end and _ending(definition, run, part.end, recorded) != attempt.ending:
        return False
    return all(_scores(definition, point) == recorded.get(point.step) for point in part.checkpoints)


def take_confirmation(db: Db, caller: Caller, claim_id: str, confirmation: protocol.Confirmation) -> None:
    claim = find_claim(db, caller, claim_id)
    if claim.kind == "confirm" and claim.closed == (leases.ERROR if confirmation.error else leases.DONE):
        return
    sheet = find_sheet(db, claim.sheet)
    if claim.kind != "confirm" or not leases.renew_confirmation(db, claim, sheet):
        raise Conflict(f"this claim may no longer confirm {sheet.name}", "superseded")
    if confirmation.error:
        leases.close_confirmation(db, caller.name, claim, leases.ERROR, confirmation.error)
        return
    runs, scores = verdicts.runs_to_score(db, sheet), {score.run: score for score in confirmation.scores}
    if scores.keys() != {run.id for run in runs}:
        raise Invalid("a confirmation must score exactly the runs of its claim")
    opened = select(SliceUse.slice).where(SliceUse.sheet == sheet.name, SliceUse.opened_at.is_not(None))
    if not sheet.rehearsal and not db.scalar(opened):
        raise Invalid(f"the slice of {sheet.name} was never fetched, so nothing can have been scored on it")
    definition, data = definition_of(db, sheet), []
    for run in runs:
        fresh = _scores(definition, scores[run.id])
        data.append(
            SliceScore(
                run=run.id, arm=run.arm, seed=run.seed, metrics=fresh.metrics, hits=hits_text(fresh.hits)
            )
        )
    leases.close_confirmation(db, caller.name, claim, leases.DONE)
    verdicts.conclude(db, caller.name, sheet, data)
