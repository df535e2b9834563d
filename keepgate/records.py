"""From what the ledger holds to what the rules judge, for the service and the offline verifier alike."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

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


def scores_data(metrics: Mapping[str, int | str], hits: bytes | None) -> dict[str, Any]:
    return {"metrics": metrics} | ({} if hits is None else {"hits": base64.b64encode(hits).decode()})


def scores_from(data: Mapping[str, Any]) -> Scores:
    return Scores(data["metrics"], base64.b64decode(data["hits"]) if "hits" in data else None)


def results_from(
    seeds: Sequence[int],
    records: Iterable[Mapping[str, Any]],
    baselines_text: str,
    confirmed: Iterable[Mapping[str, Any]] = (),
    fresh_baselines_text: str | None = None,
) -> Results:
    """From the data of each run's latest `record` or `run_failed` entry, and of the `confirmed` entry."""
    fresh = {score["run"]: scores_from(score) for score in confirmed}
    runs = [
        RunResult(
            arm=record["arm"],
            seed=record["seed"],
            checkpoints={point["step"]: scores_from(point) for point in record["checkpoints"]},
            model=record["model_digest"],
            halted=record["stopped_by_owner"],
            fault=(record["reason"] or "no reason was given") if record["status"] == "fault" else None,
            fresh=fresh.get(record["run"]),
        )
        for record in records
    ]
    fresh_baselines = baseline_scores(fresh_baselines_text) if fresh_baselines_text else {}
    return Results(seeds, runs, baseline_scores(baselines_text), fresh_baselines)
