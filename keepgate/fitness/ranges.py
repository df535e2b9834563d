"""What is certain of each metric before training. A range may be too wide, but never too narrow."""

from dataclasses import dataclass
from typing import NamedTuple

from keepgate.numbers import Exact
from keepgate.rules.reads import BASELINES, START, Read
from keepgate.rules.results import METRIC_DIGITS, exact
from keepgate.rules.syntax import PAIRED
from keepgate.sheet.model import Sheet
from keepgate.sheet.pin import DatasetFacts

ROWS = Read("name", "", "rows")
NESTED = ("top1", "top8", "admitted")
"""Counts of rows, each of which includes the one before."""

ANY_SIZE = 10**METRIC_DIGITS
_CELLS = 256
_ROW_COUNTS = (*NESTED, "rivalless", "float_top1")
BATCH_COUNTS = ("accepted", "refused")
_SUMS = ("candidates", "loss", "token_hinge", "address_hinge", "rank_hinge", "audits", "rollbacks")


class Range(NamedTuple):
    low: Exact
    high: Exact


@dataclass(frozen=True)
class Ranges:
    """For one arm's rules. With no dataset, they hold on any panel."""

    sheet: Sheet
    arm: str
    dataset: DatasetFacts | None

    def is_whole(self, read: Read) -> bool:
        return read.op in PAIRED or read.owner in BASELINES or not self.sheet.is_command

    def of(self, read: Read) -> Range:
        rows = Range(self.dataset.panel_rows, self.dataset.panel_rows) if self.dataset else Range(1, ANY_SIZE)
        if read.op in PAIRED:
            theirs = self.of(Read("name", read.owner, "top1")) if read.owner in BASELINES else None
            low, high = theirs or (0, rows.high)
            return Range(0, rows.high - low if read.op == "wins" else high)
        if read.owner in BASELINES:
            scores = self.dataset.baselines.get(read.owner) if self.dataset else None
            known = exact(scores.metrics[read.metric]) if scores and read.metric in scores.metrics else None
            return Range(0, rows.high) if known is None else Range(known, known)
        if self.sheet.is_command:
            # A command's metrics mean what its author says; all we assume is that no count is negative.
            return Range(0 if read.metric in (*NESTED, "rows") else -ANY_SIZE, ANY_SIZE)
        return self._built_in(read, rows)

    def _built_in(self, read: Read, rows: Range) -> Range:
        tokens = self.dataset.vocabulary if self.dataset else ANY_SIZE
        if read.metric == "rows":
            return rows
        if read.metric in _ROW_COUNTS:
            return Range(0, rows.high)
        if read.metric == "cells":
            return Range(1, min(_CELLS, tokens))
        if read.metric == "codes":
            return Range(1, tokens)
        if read.metric in BATCH_COUNTS:
            batches = 0 if read.owner == START else self.sheet.arm(read.owner or self.arm).config["batches"]
            return Range(0, ANY_SIZE if batches is None else batches)
        return Range(0 if read.metric in (*_SUMS, "tokens_per_second") else -ANY_SIZE, ANY_SIZE)
