"""An n-gram model on a device, with the training split that it counts from, if it needs one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.ngram.counting import Level, Tables, levels_for, parts
from keepgate_kernels.ngram.kernels import SCORE_ROWS
from keepgate_kernels.ngram.model import FACTORS_SHAPE, NgramModel
from keepgate_kernels.ngram.pruning import placed
from keepgate_kernels.ngram.single_rows import grams_after
from keepgate_kernels.ngram.text import MAX_ORDER, Cursor, Text
from keepgate_kernels.rows import END_MARKER
from keepgate_kernels.source import Array

OUTCOME, SAMPLE, CANDIDATE = map(SCORE_ROWS.struct, ("Outcome", "Sample", "Candidate"))
CANDIDATES = SCORE_ROWS.constant("CANDIDATES")
REACH, TILE_ROWS, SHARED_VOCABULARY = map(SCORE_ROWS.constant, ("REACH", "TILE_ROWS", "SHARED_VOCABULARY"))
READ_TOKENS = REACH + SCORE_ROWS.constant("LONGEST_MATCH") + 2
# What the cache gives a token for an occurrence at each distance.
RECENCY = (2**20 // (np.arange(REACH + 1) + 16)).astype(np.uint32)
# A token's rarity is the training rows for each one of it, up to this.
RAREST = 2**20
# The most frequent tokens each have a bucket as a row's last token. The rest share by their frequency.
OWN_BUCKETS = FACTORS_SHAPE[1] - 24


class Predictor:
    def __init__(self, device: Device, model: NgramModel, training: Text | None) -> None:
        self._device, self._training = device, training
        self.use(model)
        self._unigram = device.upload(model.summary.unigram_masses())
        self._whole = None if model.grams is None else self._tables(placed(device, model.grams))

        frequencies = model.summary.frequencies.astype(np.int64) + 1
        rarities = np.minimum(frequencies.sum() // frequencies, RAREST)
        buckets = OWN_BUCKETS + np.searchsorted(1 << np.arange(21), rarities, "right")
        commonest = np.argsort(-frequencies, kind="stable")[:OWN_BUCKETS]
        buckets[commonest] = np.arange(len(commonest))
        cache = {
            "recency": RECENCY,
            "rarities": rarities.astype(np.uint32),
            "buckets": buckets.astype(np.uint8),
        }
        self._cache = {name: device.upload(table) for name, table in cache.items()}

    def use(self, model: NgramModel) -> None:
        """The model has the same counts as before, and may have other factors and classes."""
        self._model = model
        self._factors = 0 if model.factors is None else self._device.upload(model.factors)
        self._classes = model.classes.placed(self._device, model.summary.frequencies) if model.classes else {}

    def confine_to(self, panel: Text) -> None:
        """No other rows will be asked about. So if their counts take one part, they are made only once."""
        if self._training and not self._whole and len(list(parts(self._training, panel.rows_after))) == 1:
            [(self._whole, _)] = self._counted_for(panel)

    def outcomes(self, panel: Text) -> Array:
        """The `Outcome` struct of score_rows.cu, at each position of the panel."""
        outcomes = self._device.zeros(panel.count * OUTCOME.itemsize)
        self._predict(panel, self._counted_for(panel), outcomes=outcomes)
        return self._device.download(outcomes, OUTCOME)

    def likeliest_after(self, past: Array) -> int:
        device, model = self._device, self._model
        # Any token but the start marker will do in the target's place: no mass depends on it.
        tokens = np.append(past[-READ_TOKENS:], np.uint16(END_MARKER))
        row = Text.of(device, tokens, np.arange(len(tokens)) == len(tokens) - 1, model.vocabulary)
        if not (tables := self._whole):
            assert self._training
            grams = grams_after(self._training, past[-MAX_ORDER:].tolist(), model.summary.order)
            tables = self._tables(placed(device, list(grams)))
        outcomes = device.zeros(row.count * OUTCOME.itemsize)
        self._predict(row, [(tables, row.rows(range(model.vocabulary)))], outcomes=outcomes)
        return int(device.download(outcomes, OUTCOME, first=row.count - 1)["best"][0])

    def masses(self, panel: Text) -> Array:
        """Every token's mass, at each position of a small panel."""
        masses = self._device.zeros(8 * panel.count * panel.vocabulary)
        outcomes = self._device.zeros(panel.count * OUTCOME.itemsize)
        self._predict(panel, self._counted_for(panel), outcomes=outcomes, all_masses=masses)
        return self._device.download(masses, np.uint64).reshape(panel.count, -1)

    def samples(self, panel: Text) -> Buffer:
        """The `Sample` struct of weights.cuh, at each position of the panel."""
        samples = self._device.zeros(panel.count * SAMPLE.itemsize)
        self._predict(panel, self._counted_for(panel), samples=samples)
        return samples

    def candidates(self, panel: Text) -> Array:
        """The `Candidate` structs of scales.cuh, for each row of the panel. Those not drawn weigh nothing."""
        candidates = self._device.zeros(panel.count * CANDIDATES * CANDIDATE.itemsize)
        self._predict(panel, self._counted_for(panel), candidates=candidates)
        found = self._device.download(candidates, CANDIDATE).reshape(-1, CANDIDATES)
        return found.compress(found["weight"][:, 0] > 0, axis=0)

    def _predict(self, panel: Text, counted: Iterable[tuple[Tables, Cursor]], **results: Any) -> None:
        device, model = self._device, self._model
        starts = device.upload(panel.starts)
        for tables, rows in counted:
            blocks = min(device.parallel_blocks(SCORE_ROWS), rows.count // TILE_ROWS + 1)
            spilled = blocks * model.vocabulary * (model.vocabulary > SHARED_VOCABULARY)
            device.launch(
                SCORE_ROWS,
                blocks,
                counts=SCORE_ROWS.pack("Counts", **tables.fields),
                cache=SCORE_ROWS.pack("Cache", **self._cache),
                factors=self._factors,
                classes=SCORE_ROWS.pack("Classes", **self._classes),
                experts=model.expert_bits,
                tokens=panel.tokens,
                starts=starts,
                documents=len(panel.starts),
                cursor=rows.pack(),
                masses=device.empty(8 * spilled),
                recent=device.empty(4 * spilled),
                matches=device.empty(4 * blocks * REACH),
                **results,
            )
            del tables  # before the next part's are made

    def _counted_for(self, panel: Text) -> Iterator[tuple[Tables, Cursor]]:
        """The panel's rows in parts, each with the counts of its contexts."""
        if self._whole:
            yield self._whole, panel.rows(range(panel.vocabulary))
            return
        training, order = self._training, self._model.summary.order
        assert training
        for part in parts(training, panel.rows_after):
            yield (
                self._tables(list(levels_for(training.rows(part), panel.rows(part), order))),
                panel.rows(part),
            )

    def _tables(self, levels: Sequence[Level]) -> Tables:
        return Tables(self._device, self._model.summary, self._unigram, levels)
