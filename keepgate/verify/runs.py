"""Replaying runs: each needs a release, and gets one record."""

from typing import Any

from keepgate.entries.releases import Retried, Stopped
from keepgate.entries.runs import AttemptEnded, Claimed, Record, RunEnded, RunFailed
from keepgate.ledger import Entry
from keepgate.records import baseline_scores, run_result
from keepgate.rules.results import Pairings, RunResult, exact
from keepgate.rules.stops import stop_rule
from keepgate.rules.verdict import runs_to_confirm
from keepgate.verify.freshness import require_fresh_slice
from keepgate.verify.releases import has_expired, signed_release
from keepgate.verify.sheets import require_unamended
from keepgate.verify.standing import note_claim, note_retry
from keepgate.verify.state import History, Replay, Unsound, require
from keepgate.verify.verdicts import panel_of, results_of


def claimed(state: Replay, entry: Entry[Claimed]) -> None:
    state.actor(entry, "worker")
    history = state.history(entry)
    release = history.release_in_force
    require(entry.data.nonce == release.nonce, "the claim names a release that is not in force")
    require(history.started or not has_expired(release, entry), "the release had expired")
    require(history.verdict is None, "the sheet was already decided")
    runs = [history.run(run.id, run.arm, run.seed) for run in entry.data.runs]
    if not history.started:
        require_unamended(state, history, history.released_in)
    note_claim(state, history, runs)
    history.started = True
    if entry.data.kind == "train":
        require(not any(run in history.results for run in runs), "a run that had ended is run again")
        if not history.claimed.issuperset(runs):
            _require_no_hold(state, history)
        history.claimed.update(runs)
        for run in entry.data.runs:
            history.attempts[run.id] = history.attempts.get(run.id, 0) + 1
    else:
        _require_slice_unseen(entry, history)


def _require_slice_unseen(entry: Entry[Any], history: History) -> None:
    is_guarded = entry.format > 1 and history.sheet.kind != "built_in"
    require(not (is_guarded and history.slice_baselines), "code that has seen its slice gets a second look")


def _require_one_training(history: History, record: RunEnded, last_step: int) -> None:
    tried = history.attempts.get(record.run, 0)
    require(tried < 2 or len(record.attempts) == tried, "it leaves out an attempt")
    for point in [point for attempt in record.attempts for point in attempt.set_aside]:
        require(point.step != last_step, "it sets a last score aside")
        require(None not in map(exact, point.metrics.values()), "it sets aside a score that is not finite")


def _require_no_hold(state: Replay, history: History) -> None:
    tags = {tag.casefold() for tag in ("all", *history.tags)}
    for name, placed in state.holds.items():
        is_waived = name in history.release_in_force.waived and placed.seq < history.released_in
        require(is_waived or placed.data.tag.casefold() not in tags, f"a run starts despite the hold {name}")


def attempt_ended(state: Replay, entry: Entry[AttemptEnded]) -> None:
    state.service_or(entry, "worker", "owner")
    require(state.history(entry).runs.keys() >= set(entry.data.runs), "these runs were never claimed")


def stopped(state: Replay, entry: Entry[Stopped]) -> None:
    state.actor(entry, "owner")
    history = state.history(entry)
    require(history.started and history.verdict is None, "the sheet had nothing to stop")
    history.halted.update(entry.data.runs)


def run_ended(state: Replay, entry: Entry[RunEnded]) -> None:
    state.service_or(entry, "worker", "owner")
    history, record = state.history(entry), entry.data
    release, sheet = history.release_in_force, history.sheet
    run = history.run(record.run, record.arm, record.seed)
    arm = sheet.arm(record.arm)
    require(run not in history.results and run not in history.records, "the run already has a record")
    require(not record.stopped_by_owner or record.run in history.halted, "the owner never stopped this run")
    never_began = history.started and record.stopped_by_owner and not record.checkpoints
    require(run in history.claimed or never_began, "no worker claimed this run")
    pins = {
        "sheet_digest": history.digest,
        "release": release.nonce,
        "trainer": arm.trainer,
        "code_digest": arm.code_digest,
        "dataset_digest": sheet.dataset_digest,
        "start_digest": release.starts.get(arm.name, {}).get(str(record.seed)),
        "rehearsal": sheet.rehearsal,
    }
    for key, pinned in pins.items():
        if getattr(record, key) != pinned:
            raise Unsound(f"its {key} is not what the owner signed")

    steps = [point.step for point in record.checkpoints]
    require(
        steps == sorted(set(steps).intersection(arm.steps)), "it has steps that the sheet did not register"
    )
    if sheet.stops:
        due = (step for step in sheet.steps_needed(arm.name) if step < max(steps, default=0))
        require(set(steps).issuperset(due), "it skips a checkpoint, and so a stop rule")
    require((record.status == "failed") == isinstance(record, RunFailed), "its status is not of its kind")
    finished, result = record.status == "finished", run_result(record)
    require(not finished or arm.last_step in steps, "it is called finished but lacks its last step")
    if record.status in ("finished", "stopped"):
        fired = _stop_rule(state, history, result)
        if record.stop_rule != fired:
            raise Unsound(f"its checkpoints give the stop rule {fired}, not {record.stop_rule}")
        require(finished or fired or record.stopped_by_owner, "neither a stop rule nor the owner stopped it")

    if entry.format > 1:
        _require_one_training(history, record, arm.last_step)
    history.results[run] = result
    if isinstance(record, Record):
        history.records[run] = entry.seq
        state.runs += 1
    if len(history.results) == sheet.run_count and not (
        sheet.fresh and runs_to_confirm(sheet, results_of(state, entry))
    ):
        state.verdicts_due[entry.sheet] = entry.seq


def _stop_rule(state: Replay, history: History, result: RunResult) -> str | None:
    sheet = history.sheet
    if not sheet.stops:
        return None
    panel = panel_of(state, history)
    baselines, reader = baseline_scores(panel.baselines), panel.pairings.reader
    fired = (
        stop_rule(
            sheet,
            result.arm,
            step,
            result.checkpoints,
            baselines,
            result.seed,
            Pairings(scores.pairings, reader),
        )
        for step, scores in result.checkpoints.items()
    )
    return next(filter(None, fired), None)


def retried(state: Replay, entry: Entry[Retried]) -> None:
    history = state.history(entry)
    before, release = history.release_in_force, signed_release(state, entry, entry.data.release)
    same = all(
        getattr(release, key) == getattr(before, key) for key in ("nonce", "starts", "seeds", "controls")
    )
    require(history.started and same, "the retry is not of the release that was used")
    has_failed = entry.data.runs or history.confirmed == []
    is_settled = entry.sheet not in state.verdicts_due
    require(history.results and has_failed and is_settled, "the sheet has nothing to retry")
    require(not history.confirmed, "the fresh slice had already been scored")
    _require_slice_unseen(entry, history)
    for run_id in entry.data.runs:
        run = history.runs[run_id]
        require(run not in history.records and history.results.pop(run, None), f"run {run_id} had not failed")
    if release.slice != before.slice:
        if entry.format > 1:
            require_fresh_slice(state, history.sheet, release.slice)
        history.slice_baselines = None
    history.release = release
    history.verdict = history.confirmed = None
    history.pairings = {}
    note_retry(state, history)
