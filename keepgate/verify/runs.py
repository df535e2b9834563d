"""Replaying runs: each needs a release and gets one record, and each verdict is worked out again."""

from typing import Any

from keepgate.canonical import sha256_hex
from keepgate.ledger import Entry, Kind
from keepgate.records import baseline_scores, results_from, scores_from
from keepgate.rules.results import Results
from keepgate.rules.stops import stop_rule
from keepgate.rules.verdict import decide, runs_to_confirm
from keepgate.verify.gate import by_owner, has_expired, signed_release
from keepgate.verify.state import History, Run, State, Unsound, require

_JUDGED = ("run", "arm", "seed", "status", "reason", "stopped_by_owner", "model_digest", "checkpoints")


def _release(history: History) -> dict[str, Any]:
    if history.release is None:
        raise Unsound("the sheet has no release in force")
    return history.release


def _run(history: History, run_id: int, data: dict[str, Any]) -> Run:
    run = (data["arm"], data["seed"])
    require(run[0] in history.sheet.arms and run[1] in history.seeds, "the release does not cover this run")
    require(history.runs.setdefault(run_id, run) == run, f"run {run_id} was another arm or seed before")
    return run


def claimed(state: State, entry: Entry) -> None:
    state.actor(entry, "worker")
    history = state.history(entry)
    release = _release(history)
    require(entry.data["nonce"] == release["nonce"], "the claim names a release that is not in force")
    require(history.started or not has_expired(release, entry), "the release had expired")
    require(history.verdict is None, "the sheet was already decided")
    history.started = True
    runs = [_run(history, run["id"], run) for run in entry.data["runs"]]
    if entry.data["kind"] == "train":
        require(not any(run in history.records for run in runs), "a run that had ended is run again")
        if not history.claimed.issuperset(runs):
            _require_no_hold(state, history)
        history.claimed.update(runs)


def _require_no_hold(state: State, history: History) -> None:
    tags = {tag.casefold() for tag in ("all", *history.tags)}
    for name, placed in state.holds.items():
        is_waived = name in _release(history)["waived"] and placed.seq < history.released_in
        require(
            is_waived or placed.data["tag"].casefold() not in tags, f"a run starts despite the hold {name}"
        )


def attempt_ended(state: State, entry: Entry) -> None:
    state.service_or(entry, "worker", "owner")
    require(state.history(entry).runs.keys() >= set(entry.data["runs"]), "these runs were never claimed")


def stopped(state: State, entry: Entry) -> None:
    by_owner(state, entry)
    state.history(entry).halted.update(entry.data["runs"])


def run_ended(state: State, entry: Entry) -> None:
    state.service_or(entry, "worker", "owner")
    history, data = state.history(entry), entry.data
    release, sheet = _release(history), history.sheet
    run = _run(history, data["run"], data)
    arm = sheet.arm(run[0])
    require(run not in history.records and run not in history.models, "the run already has a record")
    require(not data["stopped_by_owner"] or data["run"] in history.halted, "the owner never stopped this run")
    never_began = history.started and data["stopped_by_owner"] and not data["checkpoints"]
    require(run in history.claimed or never_began, "no worker claimed this run")
    pins = {
        "sheet_digest": history.digest,
        "release": release["nonce"],
        "trainer": arm.trainer,
        "code_digest": arm.code_digest,
        "dataset_digest": sheet.dataset_digest,
        "start_digest": release["starts"].get(arm.name, {}).get(str(run[1])),
        "rehearsal": sheet.rehearsal,
    }
    for key, pinned in pins.items():
        require(data[key] == pinned, f"its {key} is not what the owner signed")

    steps = [point["step"] for point in data["checkpoints"]]
    require(
        steps == sorted(set(steps).intersection(arm.steps)), "it has steps that the sheet did not register"
    )
    require(
        not sheet.stops or steps == list(arm.steps[: len(steps)]), "it skips a checkpoint, and so a stop rule"
    )
    require((data["status"] == "failed") == (entry.kind is Kind.RUN_FAILED), "its status belies its kind")
    finished = data["status"] == "finished"
    require(not finished or arm.last_step in steps, "it is called finished but lacks its last step")
    if data["status"] in ("finished", "stopped"):
        fired = _stop_rule(state, history, data)
        require(
            data["stop_rule"] == fired, f"its checkpoints give the stop rule {fired}, not {data['stop_rule']}"
        )
        require(finished or fired or data["stopped_by_owner"], "neither a stop rule nor the owner stopped it")

    history.records[run] = {key: data[key] for key in _JUDGED}
    if entry.kind is Kind.RECORD:
        history.models[run] = data["model_digest"]
        state.runs += 1
    if len(history.records) == sheet.run_count and not (
        sheet.fresh and runs_to_confirm(sheet, _results(state, history))
    ):
        state.verdicts_due[entry.sheet] = entry.seq


def _baselines(state: State, history: History, split: str) -> str:
    dataset = state.dataset(history.sheet)
    return dataset.baselines[dataset.manifest[split]["baselines"]]


def _stop_rule(state: State, history: History, record: dict[str, Any]) -> str | None:
    sheet = history.sheet
    if not sheet.stops:
        return None
    checkpoints = {point["step"]: scores_from(point) for point in record["checkpoints"]}
    baselines = baseline_scores(_baselines(state, history, "panel"))
    fired = (stop_rule(sheet, record["arm"], step, checkpoints, baselines) for step in checkpoints)
    return next(filter(None, fired), None)


def retried(state: State, entry: Entry) -> None:
    history = state.history(entry)
    before, release = _release(history), signed_release(state, entry, entry.data["release"])
    same = (release.nonce, release.starts) == (before["nonce"], before["starts"])
    require(history.started and same, "the retry is not of the release that was used")
    require(history.records and entry.sheet not in state.verdicts_due, "the sheet has nothing to retry")
    require(not history.confirmed, "the fresh slice had already been scored")
    for run_id in entry.data["runs"]:
        failed = history.records.pop(history.runs[run_id], None)
        require(failed and failed["status"] == "failed", f"run {run_id} had not failed")
    if release.slice != before["slice"]:
        history.slice_baselines = None
    history.release = entry.data["release"]["release"]
    history.verdict = history.confirmed = None


def _results(state: State, history: History) -> Results:
    sheet = history.sheet
    require(history.verdict is None, "the sheet was already decided")
    require(len(history.records) == sheet.run_count, "not every run of the sheet has ended")
    fresh = None
    if history.confirmed:
        fresh = _baselines(state, history, "practice") if sheet.rehearsal else history.slice_baselines
    panel = _baselines(state, history, "panel")
    return results_from(history.seeds, history.records.values(), panel, history.confirmed or (), fresh)


def slice_opened(state: State, entry: Entry) -> None:
    state.actor(entry, "worker")
    history, digest, baselines = state.history(entry), entry.data["slice"], entry.data["baselines"]
    require(digest == _release(history)["slice"], "this is not the slice that the owner signed for")
    require(not state.opened_slices.get(digest), "the slice had been opened before")
    require(runs_to_confirm(history.sheet, _results(state, history)), "no arm would have earned a KEEP")
    pinned = {split["file"]: split["baselines"] for split in state.dataset(history.sheet).manifest["sealed"]}
    require(pinned.get(digest) == sha256_hex(baselines.encode()), "the baselines are not the slice's")
    state.opened_slices.put(digest, entry.hash)
    history.slice_baselines = baselines


def restored(state: State, entry: Entry) -> None:
    """A slice may have been opened after the backup was taken, so a restore spends it."""
    state.service_or(entry)
    for digest in entry.data["slices"]:
        state.opened_slices.put(digest, entry.hash)


def confirmed(state: State, entry: Entry) -> None:
    history, scores = state.history(entry), entry.data["scores"]
    if scores:
        state.actor(entry, "worker")
    else:
        state.service_or(entry, "owner")
    require(
        entry.data["slice"] == _release(history)["slice"], "this is not the slice that the owner signed for"
    )
    require(history.confirmed is None, "the slice had already been scored")
    require(not scores or history.rehearsal or history.slice_baselines, "the slice was never opened")
    due = runs_to_confirm(history.sheet, _results(state, history))
    scored = [_run(history, score["run"], score) for score in scores]
    require(due and sorted(scored) in ([], sorted(due)), "these are not the runs that the verdict needed")
    history.confirmed = scores
    state.verdicts_due[entry.sheet] = entry.seq


def verdict(state: State, entry: Entry) -> None:
    state.service_or(entry)
    history, said = state.history(entry), entry.data
    results = _results(state, history)
    is_due = history.confirmed is not None or not runs_to_confirm(history.sheet, results)
    require(is_due, "the verdict comes before the fresh slice was scored")
    decision = decide(history.sheet, results)
    require(
        said["verdict"] == decision.verdict,
        f"it says {said['verdict']}, but the records give {decision.verdict}",
    )
    for key, worked_out in decision.model_dump().items():
        require(said[key] == worked_out, f"the records do not give its {key}")
    history.verdict = decision.verdict
    state.verdicts += 1
    state.verdicts_due.pop(entry.sheet, None)
    if len(history.models) == len(history.records) and history.confirmed != []:
        history.records, history.confirmed, history.slice_baselines = {}, None, None
