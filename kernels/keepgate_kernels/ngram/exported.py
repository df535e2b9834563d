"""An n-gram model's file, loaded to be scored or to generate."""

from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from keepgate_kernels.device import Device
from keepgate_kernels.errors import ModelError
from keepgate_kernels.job import Score, check_prompt
from keepgate_kernels.ngram.model import load_model
from keepgate_kernels.ngram.predicting import Predictor
from keepgate_kernels.ngram.text import text_of
from keepgate_kernels.per_byte import per_byte
from keepgate_kernels.rows import Corpus


class ExportedNgram:
    def __init__(self, device: Device, file: bytes, training: Callable[[], Corpus]) -> None:
        model = load_model(file)
        self._device, self._file_bytes, self.vocabulary = device, len(file), model.vocabulary
        self._training = text_of(device, training()) if model.grams is None else None
        if self._training and not np.array_equal(self._training.rows_after, model.summary.frequencies):
            raise ModelError("the model refers to another training split than this one")
        self.predictor = Predictor(device, model, self._training)

    def score(self, panel: Corpus) -> Score:
        if panel.vocabulary != self.vocabulary:
            raise ModelError(f"the model has {self.vocabulary} tokens, but the panel has {panel.vocabulary}")
        outcomes = self.predictor.outcomes(text_of(self._device, panel)).take(panel.positions)
        by_row = {
            "bits": outcomes["bits"].copy(),
            "top1": outcomes["place"] < 1,
            "top8": outcomes["place"] < 8,
        }
        sums = {name: int(column.sum(dtype=np.int64)) for name, column in by_row.items()}
        # A model that counts from its training split cannot do without it, so that is part of its size.
        model_bytes = self._file_bytes + (self._training.tokens.size if self._training else 0)
        metrics: dict[str, int | Decimal] = {**sums, "rows": len(panel), "model_bytes": model_bytes}
        return Score(metrics | per_byte(panel, sums["bits"]), by_row)

    def generate(self, prompt_ids: Sequence[int], count: int) -> list[int]:
        check_prompt(prompt_ids, count, self.vocabulary)
        tokens = np.array([*prompt_ids, *[0] * count], np.uint16)
        for place in range(len(prompt_ids), len(tokens)):
            tokens[place] = self.predictor.likeliest_after(tokens[:place])
        generated: list[int] = tokens[len(prompt_ids) :].tolist()
        return generated

    def timings(self, panel: Corpus) -> dict[str, int]:
        return {}
