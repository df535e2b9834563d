"""Scores a model on a panel."""

from decimal import Decimal
from typing import Any, SupportsInt

import numpy as np

from keepgate_kernels.device import Device
from keepgate_kernels.errors import ModelError
from keepgate_kernels.job import Score
from keepgate_kernels.model import Model, read_scratch
from keepgate_kernels.ports import pack_ports
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import PACKAGE, Array, Source

EVALUATE = Source(PACKAGE / "evaluate.cu")
TILE_ROWS = EVALUATE.constant("TILE_ROWS")
SUMMED = (
    "top1",
    "top8",
    "admitted",
    "candidates",
    "loss",
    "token_hinge",
    "address_hinge",
    "rank_hinge",
    "rivalless",
)


def evaluate(device: Device, model: Model, panel: Corpus) -> Score:
    packed = model.pack()
    rows, _ = _score_rows(device, model, packed, panel, detailed=False)
    codes = np.sort(packed["codes"][0, : model.vocabulary], kind="stable")
    cell_counts = np.bincount(codes >> 8, minlength=256)
    whole: dict[str, SupportsInt] = {
        "rows": len(rows),
        "cells": np.count_nonzero(cell_counts),
        "codes": 1 + np.count_nonzero(np.diff(codes)),
    }
    whole |= {name: rows[name].sum(dtype=np.int64) for name in SUMMED}
    metrics: dict[str, int | Decimal] = {name: int(value) for name, value in whole.items()}
    return Score(metrics, {name: rows[name].astype(bool) for name in ("top1", "top8")}, cell_counts.tolist())


def explain(device: Device, model: Model, panel: Corpus) -> tuple[Array, Array]:
    """The `RowScore` and `RowDetail` structs of evaluate.cu, for each row."""
    return _score_rows(device, model, model.pack(), panel, detailed=True)


def _score_rows(
    device: Device, model: Model, packed: Array, panel: Corpus, detailed: bool
) -> tuple[Array, Array]:
    if panel.vocabulary != model.vocabulary:
        raise ModelError(f"the model has {model.vocabulary} tokens, but the panel has {panel.vocabulary}")
    score, detail = EVALUATE.struct("RowScore"), EVALUATE.struct("RowDetail")
    scores = device.zeros(len(panel) * score.itemsize)
    details = device.zeros(len(panel) * detail.itemsize) if detailed else None
    launch_on_rows(device, EVALUATE, model, packed, panel, scores=scores, details=details or 0)
    explained = device.download(details, detail) if details else np.empty(0, detail)
    return device.download(scores, score), explained


def launch_on_rows(
    device: Device, source: Source, model: Model, packed: Array, corpus: Corpus, **results: Any
) -> None:
    """Runs a kernel that uses panel.cuh. `packed` is the model's struct."""
    blocks = min(device.parallel_blocks(source), -(-len(corpus) // TILE_ROWS))
    device.launch(
        source,
        blocks,
        model=device.upload(packed),
        ports=device.upload(pack_ports(model.tables)),
        rows=corpus.on(device, with_repeats=model.config.read == "relation"),
        scratch=read_scratch(device, [model.config], blocks),
        **results,
    )
