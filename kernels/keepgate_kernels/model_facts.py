"""The metrics of the discrete model, whichever trainer exports it. Needs neither NumPy nor CuPy."""

from typing import Any

from keepgate_kernels.declaration import COST, HITS, ROWS, SIZE

METRICS: dict[str, Any] = {
    "rows": ROWS,
    "top1": HITS | {"by_row": True},
    "top8": HITS | {"by_row": True},
    "admitted": HITS,
    "candidates": SIZE,
    **dict.fromkeys(("loss", "token_hinge", "address_hinge", "rank_hinge"), COST),
    "rivalless": SIZE | {"max": "rows"},
    "cells": SIZE | {"min": 1, "max": 256},
    "codes": SIZE | {"min": 1, "max": "vocabulary"},
}


def facts_with(own_metrics: dict[str, Any], **others: Any) -> dict[str, Any]:
    metrics = METRICS | own_metrics | {"tokens_per_second": SIZE | {"measured": "timed"}}
    shared = {"main": "top1", "orderings": [["top1", "top8", "admitted"]], "start_shares": ["blocks"]}
    return {**shared, "metrics": metrics, **others}
