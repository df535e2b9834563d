"""What a release pins of earlier sheets must be what their entries hold."""

from typing import NamedTuple

from keepgate.entries.runs import Record
from keepgate.records import run_result, start_model
from keepgate.rules.results import RunResult, as_control
from keepgate.sheet.parts import SeedsFrom, paired_seeds
from keepgate.signing import Release
from keepgate.structs import from_text
from keepgate.verify.state import History, Replay, Unsound, require


class SealedRun(NamedTuple):
    """A run's record, which a later sheet may start from or be set against."""

    hash: str
    record: Record


def require_pins(state: Replay, history: History, release: Release) -> None:
    sheet = history.sheet
    if after := sheet.after:
        earlier = _earlier(state, history, after.sheet)
        is_met = earlier.verdict and after.is_met(earlier.verdict, earlier.outcome)
        require(is_met, "the verdict that `after` waits for is not on record")
    if isinstance(sheet.seeds, SeedsFrom):
        is_theirs = history.seeds == _seeds(state, history) and len(history.seeds) == sheet.seeds.count
        require(is_theirs, f"these are not the seeds of {sheet.seeds.sheet}")
    for arm in map(sheet.arm, sheet.arms):
        if start := arm.start:
            earlier = _earlier(state, history, start.sheet)
            records = {str(seed): _sealed(state, earlier, start.arm, seed) for seed in history.seeds}
            on_record = {seed: one and start_model(one.record, start.step) for seed, one in records.items()}
            require(release.starts.get(arm.name) == on_record, f"arm {arm.name} starts from another model")
    pinned = {name: _control(state, history, name) for name in sheet.earlier}
    hashes = {name: {str(seed): one.hash for seed, one in runs.items()} for name, runs in pinned.items()}
    require(release.controls == hashes, "it pins other records than those of its controls")


def control_results(state: Replay, history: History) -> list[RunResult]:
    """The earlier runs that the release pinned, each under this sheet's name and seed for it."""
    return [
        as_control(run_result(one.record), name, seed)
        for name in history.sheet.earlier
        for seed, one in _paired(state, history, name).items()
        if one
    ]


def _earlier(state: Replay, history: History, name: str) -> History:
    earlier = state.histories.get(name)
    if earlier is None or (earlier.rehearsal and not history.rehearsal):
        raise Unsound(f"the sheet rests on {name}, which was never staged or is a rehearsal")
    return earlier


def _seeds(state: Replay, history: History) -> tuple[int, ...] | None:
    """Those of the sheet that this one takes them from; None if they are still to be drawn."""
    passed = set()
    while isinstance(seeds := history.sheet.seeds, SeedsFrom) and seeds.sheet not in passed:
        passed.add(seeds.sheet)
        history = _earlier(state, history, seeds.sheet)
        if history.started:
            return history.seeds
    return seeds if isinstance(seeds, tuple) else None


def _sealed(state: Replay, history: History, arm: str, seed: int) -> SealedRun | None:
    if (seq := history.records.get((arm, seed))) is None:
        return None
    entry = state.earlier.get(seq)
    return SealedRun(entry.hash, from_text(entry.data, Record))


def _paired(state: Replay, history: History, name: str) -> dict[int, SealedRun | None]:
    control = history.sheet.earlier[name]
    earlier = _earlier(state, history, control.sheet)
    pairs = paired_seeds(history.seeds, earlier.seeds)
    return {seed: _sealed(state, earlier, control.arm, theirs) for seed, theirs in pairs.items()}


def _control(state: Replay, history: History, name: str) -> dict[int, SealedRun]:
    control = history.sheet.earlier[name]
    earlier = _earlier(state, history, control.sheet)
    paired = _paired(state, history, name).items()
    runs = {seed: one for seed, one in paired if one and one.record.status == "finished"}
    is_sound = earlier.verdict and control.arm not in earlier.untrusted and len(runs) == len(history.seeds)
    require(is_sound, f"its control {name} has no verdict, was blocked, or lacks a finished run")
    require(earlier.sheet.dataset_digest == history.sheet.dataset_digest, f"{name} is of another dataset")
    return runs
