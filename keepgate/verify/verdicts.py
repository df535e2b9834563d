"""Replaying the scores on a slice, and working each verdict out again."""

from typing import Any

from keepgate.entries.verdicts import Compared, Decided, SliceScored
from keepgate.ledger import Entry
from keepgate.records import SplitOnRecord, results_from
from keepgate.rows.split import SplitRows, baseline_hits
from keepgate.rules.for_later_sheets import label_of, untrusted_arms
from keepgate.rules.results import Pairings, Results
from keepgate.rules.row_reader import RowReader
from keepgate.rules.standing import Background, Standing
from keepgate.rules.verdict import decide, disagreement, runs_to_confirm
from keepgate.sheet.model import load_sheet
from keepgate.structs import from_text
from keepgate.verify.inherited import control_results
from keepgate.verify.standing import background_of, note_verdict
from keepgate.verify.state import History, Replay, Unsound, require


class _HitsOnRecord(RowReader):
    """Format 1 held each row's hit in the ledger itself, so its wins are counted here."""

    def __init__(self, baselines: str, rows: int, hits_of: str) -> None:
        super().__init__(lambda: SplitRows(rows, baselines=baseline_hits(baselines)), lambda _: {}, hits_of)
        self._made_from = baselines, rows, hits_of

    def __reduce__(self) -> tuple[Any, ...]:
        return _HitsOnRecord, self._made_from


def panel_of(state: Replay, history: History) -> SplitOnRecord:
    dataset = state.dataset(history.sheet)
    panel = dataset.manifest.panel
    return _on_record(history, dataset.baselines[panel.baselines], panel.rows, "panel")


def _slice_of(state: Replay, history: History) -> SplitOnRecord:
    dataset = state.dataset(history.sheet)
    split = dataset.manifest.held(history.release_in_force.slice)
    baselines = dataset.baselines[split.baselines] if history.rehearsal else history.slice_baselines
    return _on_record(history, baselines or "", split.rows, "slice")


def _on_record(history: History, baselines: str, rows: int, name: str) -> SplitOnRecord:
    sheet = history.sheet
    reader = _HitsOnRecord(baselines, rows, sheet.terms.main) if sheet.staged_in_format_1 else None
    return SplitOnRecord(baselines, rows, Pairings(dict(history.pairings.get(name, {})), reader))


def results_of(state: Replay, entry: Entry[Any]) -> Results:
    """The results of the entry's sheet, to be judged by the rules of the entry's format."""
    history = state.history(entry)
    require(history.verdict is None, "the sheet was already decided")
    require(len(history.results) == history.sheet.run_count, "not every run of the sheet has ended")
    fresh = _slice_of(state, history) if history.confirmed else None
    runs = [*history.results.values(), *control_results(state, history)]
    results = results_from(history.seeds, runs, panel_of(state, history), history.confirmed or (), fresh)
    results.format = entry.format
    return results


def compared(state: Replay, entry: Entry[Compared]) -> None:
    state.service_or(entry)
    history = state.history(entry)
    for name, pairings in (("panel", entry.data.panel), ("slice", entry.data.slice)):
        known = history.pairings.setdefault(name, {})
        require(known.keys().isdisjoint(pairings), "these rows had already been compared")
        known.update(pairings)
    if history.confirmed is None and runs_to_confirm(history.sheet, results_of(state, entry)):
        state.verdicts_due.pop(entry.sheet, None)
    else:
        state.verdicts_due[entry.sheet] = entry.seq


def slice_scored(state: Replay, entry: Entry[SliceScored]) -> None:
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
    background = background_of(state, history, said)
    state.check_later(_work_out, history.canonical, results, background, bytes(state.data_as_written))
    note_verdict(state, history, results, said)
    history.verdict, history.outcome = said.verdict, label_of(history.sheet, said)
    history.untrusted = untrusted_arms(history.sheet, said)
    state.verdicts += 1
    state.verdicts_due.pop(entry.sheet, None)
    if len(history.records) == len(history.results) and history.confirmed != []:
        history.results, history.confirmed, history.slice_baselines = {}, None, None
        history.pairings = {}


def _work_out(canonical: str, results: Results, background: Background, written: bytes) -> Standing | None:
    """Gives the standing, which a verdict of format 1 does not say."""
    said, decision = from_text(written, dict), decide(load_sheet(canonical), results, background)
    if said["verdict"] != decision.verdict:
        raise Unsound(f"it says {said['verdict']}, but the records give {decision.verdict}")
    if key := disagreement(said, decision):
        raise Unsound(f"the records do not give its {key}")
    return decision.standing
