"""From what the ledger holds to what the rules judge, for the service and the offline verifier alike."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from keepgate.entries.runs import RunEnded, Scored
from keepgate.entries.verdicts import SliceScore
from keepgate.rules.results import Results, RunResult, Scores, pack_hits


@lru_cache(maxsize=32)
def baseline_scores(text: str) -> Mapping[str, Scores]:
    """Read a dataset's baselines file, which spells `hits` with a 0 or 1 for each row."""
    baselines = {}
    for name, table in json.loads(text).items():
        if name != "format":
            hits = pack_hits(table.pop("hits"))
            baselines[name] = Scores(table, hits)
    return baselines


@lru_cache(maxsize=32)
def _rows(text: str) -> int | None:
    """How many rows the baselines in this file were scored on."""
    return next((len(table["hits"]) for name, table in json.loads(text).items() if name != "format"), None)


def hits_text(hits: bytes | None) -> str | None:
    return None if hits is None else base64.b64encode(hits).decode()


def scores_from(scored: Scored) -> Scores:
    return Scores(scored.metrics, None if scored.hits is None else base64.b64decode(scored.hits))


def run_result(record: RunEnded) -> RunResult:
    """What a verdict needs of a run's latest `record` or `run_failed` entry."""
    return RunResult(
        arm=record.arm,
        seed=record.seed,
        checkpoints={point.step: scores_from(point) for point in record.checkpoints},
        model=record.model_digest,
        halted=record.stopped_by_owner,
        fault=(record.cause.code if record.cause else record.reason or "no reason was given")
        if record.status == "fault"
        else None,
    )


def results_from(
    seeds: Sequence[int],
    runs: Iterable[RunResult],
    baselines_text: str,
    confirmed: Iterable[SliceScore] = (),
    fresh_baselines_text: str | None = None,
) -> Results:
    fresh = {(score.arm, score.seed): scores_from(score) for score in confirmed}
    runs = [replace(run, fresh=fresh.get((run.arm, run.seed))) for run in runs]
    fresh_baselines = baseline_scores(fresh_baselines_text) if fresh_baselines_text else {}
    fresh_rows = _rows(fresh_baselines_text) if fresh_baselines_text else None
    return Results(
        seeds, runs, baseline_scores(baselines_text), fresh_baselines, _rows(baselines_text), fresh_rows
    )
