"""The discrete model as both of its trainers export it: loaded, to be scored or to generate."""

from collections.abc import Callable, Sequence

from keepgate_kernels.device import Device
from keepgate_kernels.evaluation import EVALUATE, evaluate
from keepgate_kernels.generation import GENERATE, generate, tokens_per_second
from keepgate_kernels.job import Score
from keepgate_kernels.model import load_model
from keepgate_kernels.rows import Corpus

KERNELS = (EVALUATE, GENERATE)


class ExportedModel:
    def __init__(self, device: Device, file: bytes, training: Callable[[], Corpus] | None = None) -> None:
        self._device = device
        self._model = load_model(file)
        self.vocabulary = self._model.vocabulary

    def score(self, panel: Corpus) -> Score:
        return evaluate(self._device, self._model, panel)

    def generate(self, prompt_ids: Sequence[int], count: int) -> list[int]:
        return generate(self._device, self._model, prompt_ids, count)

    def timings(self, panel: Corpus) -> dict[str, int]:
        return {"tokens_per_second": tokens_per_second(self._device, self._model, panel)}
