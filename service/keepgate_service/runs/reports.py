"""Putting a worker's report on record, under the write lock. None of its conclusions is taken on trust."""

import math
from bisect import bisect
from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, exists, insert, select, update
from sqlalchemy.orm import load_only
from sqlalchemy.orm.attributes import set_committed_value

from keepgate import protocol
from keepgate.entries.causes import EndCause, cause, explanation
from keepgate.entries.verdicts import SliceScore
from keepgate.protocol import Directions, Ending, RunReport
from keepgate.rules.results import Scores
from keepgate.rules.stops import stop_rule
from keepgate.sheet.model import Sheet
from keepgate_service.context import Db
from keepgate_service.errors import Conflict, Invalid
from keepgate_service.models import Attempt, Checkpoint, Claim, Member, Run
from keepgate_service.runs import leases, trainings, verdicts
from keepgate_service.runs.claims import find_claim
from keepgate_service.runs.preparing import PreparedReport, files_named
from keepgate_service.runs.recorded import LAST_CHECKPOINT, Recorded, recorded_of
from keepgate_service.store.accounts import Caller
from keepgate_service.store.faults import clear_fault
from keepgate_service.store.ledger import require_not_revoked
from keepgate_service.store.sheets import find_sheet
from keepgate_service.store.slices import has_opened_slice

_ADD_POINTS = insert(Checkpoint)
_MOVE_ON = (
    update(Run)
    .where(Run.id == bindparam("run"))
    .values(metrics=bindparam("latest"), step=bindparam("reached"))
)
_REPORTED = (
    select(Claim, Run, Attempt, LAST_CHECKPOINT)
    .join_from(Claim, Attempt)
    .join(Run)
    .where(Claim.id == bindparam("claim"), Claim.member == bindparam("member"))
    .where(Attempt.run.in_(bindparam("runs")))
    .where(~exists().where(Member.name == bindparam("member"), Member.revoked_at.is_not(None)))
)
# What a report reads unless it ends a run. Any other column would still be loaded, by a query of its own.
_GOING_ON = _REPORTED.options(
    load_only(Claim.closed, Claim.renewed_at, Claim.seconds, Claim.environment),
    load_only(
        Run.arm,
        Run.seed,
        Run.claim,
        Run.attempt,
        Run.step,
        Run.last_step,
        Run.snapshot_step,
        Run.stop_rule,
        Run.stopped_by_owner,
    ),
    load_only(Attempt.claim, Attempt.outcome, Attempt.resumed_from),
)


def take_report(
    db: Db, caller: Caller, claim_id: str, report: protocol.Report, prepared: PreparedReport
) -> Directions:
    definition = prepared.definition
    wanted = {"claim": claim_id, "member": caller.name, "runs": list({part.run for part in report.runs})}
    found = db.execute(_REPORTED if any(part.end for part in report.runs) else _GOING_ON, wanted).all()
    if not found:
        require_not_revoked(db, caller.name)
    claim = found[0][0] if found else find_claim(db, caller, claim_id)
    attempts = {run.id: (run, attempt) for _, run, attempt, _ in found}
    recorded = {run.id: Recorded(db, run.id, last) for _, run, _, last in found}
    leases.renew(db, claim)
    directions, rows = Directions(), []
    ended: dict[int, leases.Ended] = {}
    with db.no_autoflush:
        for part in report.runs:
            run, attempt = attempts.get(part.run, (None, None))
            if run and attempt and leases.holds(attempt, run) and run.id not in ended:
                _check_files(part, prepared)
                if definition.kind != "built_in" and _has_started_over(run, attempt, part, recorded[run.id]):
                    trainings.start_over(db, run, attempt)
                    recorded |= recorded_of(db, [run.id])
                rows += _take_checkpoints(prepared, run, part, recorded[run.id])
                if why := _changed_score(prepared, run, recorded[run.id]):
                    ended[run.id] = run, attempt, leases.imposed_ending(claim, attempt, "fault", why)
                    directions.lost.append(run.id)
                elif part.end:
                    ended[run.id] = run, attempt, _ending(definition, run, part.end, recorded[run.id])
                elif run.stop_rule or run.stopped_by_owner:
                    directions.stop.append(run.id)
                _note_environment(claim, report)
            elif not (run and attempt and _is_repeat(prepared, run, attempt, part, recorded[run.id])):
                directions.lost.append(part.run)
        if rows:
            _write(db, rows, {attempts[row["run"]][0] for row in rows})
    if ended:
        clear_fault(find_sheet(db, claim.sheet))
        leases.end_attempts(db, caller.name, claim, list(ended.values()))
    return directions


def _write(db: Db, points: list[dict[str, Any]], runs: set[Run]) -> None:
    """Store checkpoints and their runs' progress in plain SQL: a flush would take a fifth of the request."""
    db.connection().execute(_ADD_POINTS, points)
    db.connection().execute(
        _MOVE_ON, [{"run": run.id, "latest": run.metrics, "reached": run.step} for run in runs]
    )


def _has_started_over(run: Run, attempt: Attempt, part: RunReport, recorded: Recorded) -> bool:
    """Its first checkpoint comes before the snapshot that it was given."""
    resumed = attempt.resumed_from
    if resumed is None or recorded.last > resumed or recorded.last == run.last_step:
        return False
    return run.last_step > 0 and any(point.step < resumed for point in part.checkpoints)


def _changed_score(prepared: PreparedReport, run: Run, recorded: Recorded) -> EndCause | None:
    """For an attempt that trains a lost model again."""
    first, again = recorded, prepared.scores[run.id]
    if run.attempt == 1 or run.last_step not in again or run.last_step not in first:
        return None
    return trainings.changed_score(prepared.definition, first[run.last_step], again[run.last_step])


def _note_environment(claim: Claim, report: protocol.Report) -> None:
    given = {"device": report.device, "versions": report.versions, "audited": report.audited}
    if any(value and value != claim.environment.get(key) for key, value in given.items()):
        claim.environment = claim.environment | {key: value for key, value in given.items() if value}


def _check_files(part: RunReport, prepared: PreparedReport) -> None:
    if missing := prepared.missing & files_named(part):
        raise Invalid(f"run {part.run} names the file {min(missing)}, which was never sent", "missing_file")


def _take_checkpoints(
    prepared: PreparedReport, run: Run, part: RunReport, recorded: Recorded
) -> list[dict[str, Any]]:
    """The rows to add. A step that is on record keeps its first value, and a stop rule ends the record."""
    definition = prepared.definition
    rows, steps = [], definition.arm(run.arm).steps
    needed = definition.steps_needed(run.arm) if definition.stops else ()
    for point in sorted(part.checkpoints, key=lambda point: point.step):
        if point.step not in steps:
            raise Invalid(
                f"run {run.id}: the sheet has no checkpoint at step {point.step}", "unregistered_step"
            )
        if point.step in recorded or run.stop_rule:
            continue
        # Leaving a checkpoint out would get a run past its stop rules.
        due = next(iter(needed[bisect(needed, recorded.last) :]), point.step)
        if needed and not recorded.last < point.step <= due:
            first, then = (due, point.step) if point.step > recorded.last else (point.step, recorded.last)
            raise Invalid(f"run {run.id}: step {first} must be reported before step {then}", "skipped_step")
        scores = prepared.scores[run.id][point.step]
        recorded.add(point.step, scores)
        row = {"run": run.id, "step": point.step, "metrics": scores.metrics, "by_row": scores.by_row}
        rows.append(
            row | {"pairings": scores.pairings, "cell_counts": point.cell_counts, "model": point.model}
        )
        if point.step == recorded.last:
            # `_write` stores these.
            set_committed_value(run, "metrics", dict(scores.metrics))
            set_committed_value(run, "step", max(run.step, point.step))
        if definition.stops:
            run.stop_rule = stop_rule(definition, run.arm, point.step, recorded, prepared.baselines, run.seed)
    last = run.last_step if definition.arm(run.arm).counts_steps else math.inf
    if part.snapshot and run.snapshot_step <= part.snapshot.step <= last:
        run.snapshot, run.snapshot_step = part.snapshot.digest, part.snapshot.step
    return rows


def _ending(definition: Sheet, run: Run, end: Ending, recorded: Recorded) -> dict[str, Any]:
    """The ending that the worker reported, or an error if the run's checkpoints contradict it."""
    ending, untrue = end.model_dump(), None
    if end.outcome == "finished" and not run.stop_rule:
        if run.last_step not in recorded:
            untrue = cause("no_last_checkpoint", step=max(recorded, default=0), last_step=run.last_step)
        elif not end.model and definition.kind == "built_in":
            untrue = cause("no_model")
    elif end.outcome == "finished" and recorded.last != run.last_step:
        # The worker heard of the stop too late, and its model is of a step that the record lacks.
        ending |= {"model": None, "weights": None}
    elif end.outcome == "stopped" and not (run.stop_rule or run.stopped_by_owner):
        untrue = cause("stopped_unasked")
    return ending | {"outcome": leases.ERROR} | explanation(untrue) if untrue else ending


def _is_repeat(
    prepared: PreparedReport, run: Run, attempt: Attempt, part: RunReport, recorded: Recorded
) -> bool:
    """Whether a report on an attempt that has ended says only what is on record."""
    if attempt.outcome == leases.LAPSED:
        return False
    if part.end and _ending(prepared.definition, run, part.end, recorded) != attempt.ending:
        return False
    return all(prepared.scores[run.id][point.step] == recorded.get(point.step) for point in part.checkpoints)


def take_confirmation(
    db: Db, caller: Caller, claim_id: str, confirmation: protocol.Confirmation, scores: Mapping[int, Scores]
) -> None:
    claim = find_claim(db, caller, claim_id)
    if claim.kind == "confirm" and claim.closed == (leases.ERROR if confirmation.error else leases.DONE):
        return
    sheet = find_sheet(db, claim.sheet)
    if claim.kind != "confirm" or not leases.renew_confirmation(db, claim, sheet):
        raise Conflict(f"this claim may no longer confirm {sheet.name}", "superseded")
    if confirmation.error:
        leases.close_confirmation(db, caller.name, claim, leases.ERROR, confirmation.error)
        return
    runs = verdicts.runs_to_score(db, sheet)
    if scores.keys() != {run.id for run in runs}:
        raise Invalid("a confirmation must score exactly the runs of its claim")
    if not sheet.rehearsal and not has_opened_slice(db, sheet.name):
        raise Invalid(f"the slice of {sheet.name} was never fetched, so nothing can have been scored on it")
    data = [
        SliceScore(
            run=run.id,
            arm=run.arm,
            seed=run.seed,
            metrics=dict(scores[run.id].metrics),
            by_row=scores[run.id].by_row,
        )
        for run in runs
    ]
    leases.close_confirmation(db, caller.name, claim, leases.DONE)
    verdicts.conclude(db, caller.name, sheet, data)
