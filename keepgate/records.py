"""From what the ledger holds to what the rules judge, for the service and the offline verifier alike."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from keepgate.entries.runs import RunEnded, Scored
from keepgate.entries.verdicts import SliceScore
from keepgate.rules.packed import packed
from keepgate.rules.results import INLINE, Pairing, Pairings, Results, RunResult, Scores


class SplitOnRecord(NamedTuple):
    """What a verdict needs of a panel or a slice."""

    baselines: str
    """The text of its baselines file."""
    rows: int
    pairings: Pairings


@lru_cache(maxsize=32)
def baseline_scores(text: str) -> Mapping[str, Scores]:
    """Read a dataset's baselines file."""
    return {
        name: Scores({metric: value for metric, value in table.items() if metric != "hits"}, name)
        for name, table in json.loads(text).items()
        if name != "format"
    }


def scores_from(scored: Scored, pairings: Mapping[str, Pairing] | None = None) -> Scores:
    return Scores(scored.metrics, INLINE + scored.hits if scored.hits else scored.by_row, pairings or {})


def run_result(record: RunEnded) -> RunResult:
    """What a verdict needs of a run's latest `record` or `run_failed` entry."""
    return RunResult(
        arm=record.arm,
        seed=record.seed,
        checkpoints=packed({point.step: scores_from(point, point.pairings) for point in record.checkpoints}),
        model=record.model_digest,
        weights=record.weights_digest,
        halted=record.stopped_by_owner,
        fault=(record.cause.code if record.cause else record.reason or "no reason was given")
        if record.status == "fault"
        else None,
    )


def start_model(record: RunEnded, step: int | None) -> str | None:
    """The model that a later sheet may start from: at this checkpoint, or for None that of a finished run."""
    if step is None:
        return record.model_digest if record.status == "finished" else None
    stored = {point.step: point.model for point in record.checkpoints}
    # The owner may stop a run between two checkpoints.
    ended_there = step == max(stored, default=None) and not record.stopped_by_owner
    return stored.get(step) or (record.model_digest if ended_there else None)


def results_from(
    seeds: Sequence[int],
    runs: Iterable[RunResult],
    panel: SplitOnRecord,
    slice_scores: Iterable[SliceScore] = (),
    fresh: SplitOnRecord | None = None,
) -> Results:
    scored = {(score.arm, score.seed): scores_from(score) for score in slice_scores}
    return Results(
        seeds,
        [replace(run, fresh=scored.get((run.arm, run.seed))) for run in runs] if scored else list(runs),
        baselines=baseline_scores(panel.baselines),
        rows=panel.rows,
        pairings=panel.pairings,
        fresh_baselines=baseline_scores(fresh.baselines) if fresh else {},
        fresh_rows=fresh.rows if fresh else None,
        fresh_pairings=fresh.pairings if fresh else Pairings(),
    )
