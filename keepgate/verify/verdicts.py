"""Replaying the scores on a slice, and working each verdict out again."""

from dataclasses import replace
from typing import Any

from keepgate.entries.verdicts import Confirmed, Decided
from keepgate.ledger import Entry
from keepgate.records import results_from
from keepgate.rules.results import Results
from keepgate.rules.verdict import decide, disagreement, runs_to_confirm
from keepgate.verify.state import History, Replay, require


def baselines_of(state: Replay, history: History, split: str) -> str:
    dataset = state.dataset(history.sheet)
    return dataset.baselines[dataset.manifest[split]["baselines"]]


def results_of(state: Replay, entry: Entry[Any]) -> Results:
    """The results of the entry's sheet, to be judged by the rules of the entry's format."""
    history = state.history(entry)
    sheet = history.sheet
    require(history.verdict is None, "the sheet was already decided")
    require(len(history.results) == sheet.run_count, "not every run of the sheet has ended")
    fresh = None
    if history.confirmed:
        fresh = baselines_of(state, history, "practice") if sheet.rehearsal else history.slice_baselines
    panel = baselines_of(state, history, "panel")
    results = results_from(history.seeds, history.results.values(), panel, history.confirmed or (), fresh)
    return replace(results, format=entry.format)


def confirmed(state: Replay, entry: Entry[Confirmed]) -> None:
    history, scores = state.history(entry), entry.data.scores
    if scores:
        state.actor(entry, "worker")
    else:
        state.service_or(entry, "owner")
    is_signed = entry.data.slice == history.release_in_force.slice
    require(is_signed, "this is not the slice that the owner signed for")
    require(history.confirmed is None, "the slice had already been scored")
    require(not scores or history.rehearsal or history.slice_baselines, "the slice was never opened")
    due = runs_to_confirm(history.sheet, results_of(state, entry))
    scored = [history.run(score.run, score.arm, score.seed) for score in scores]
    require(due and sorted(scored) in ([], sorted(due)), "these are not the runs that the verdict needed")
    history.confirmed = scores
    state.verdicts_due[entry.sheet] = entry.seq


def verdict(state: Replay, entry: Entry[Decided]) -> None:
    state.service_or(entry)
    history, said = state.history(entry), entry.data
    results = results_of(state, entry)
    is_due = history.confirmed is not None or not runs_to_confirm(history.sheet, results)
    require(is_due, "the verdict comes before the fresh slice was scored")
    decision = decide(history.sheet, results)
    require(
        said.verdict == decision.verdict, f"it says {said.verdict}, but the records give {decision.verdict}"
    )
    key = disagreement(said, decision)
    require(key is None, f"the records do not give its {key}")
    history.verdict = decision.verdict
    state.verdicts += 1
    state.verdicts_due.pop(entry.sheet, None)
    if len(history.models) == len(history.results) and history.confirmed != []:
        history.results, history.confirmed, history.slice_baselines = {}, None, None
