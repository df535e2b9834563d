"""The n-gram trainer's `Job`. A run has one step, which counts, prunes and fits."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from keepgate_kernels.device import Device, Halt, never
from keepgate_kernels.job import Run, Score
from keepgate_kernels.ngram.classes import counted_classes, stored_bytes
from keepgate_kernels.ngram.config import BYTES_A_TOKEN, FIXED_BYTES, NgramConfig
from keepgate_kernels.ngram.counting import Halted, summarise
from keepgate_kernels.ngram.exported import ExportedNgram
from keepgate_kernels.ngram.fitting import fit, fit_scales, set_aside, thinned
from keepgate_kernels.ngram.grouping import excerpt_of, traits_from
from keepgate_kernels.ngram.model import NgramModel, load_model, untrained
from keepgate_kernels.ngram.predicting import Predictor
from keepgate_kernels.ngram.pruning import prune
from keepgate_kernels.ngram.text import Text, text_of
from keepgate_kernels.rows import Corpus


class NgramJob:
    KERNELS = ()
    load = ExportedNgram

    def __init__(self, device: Device, training: Corpus, runs: Sequence[Run]) -> None:
        self._device, self._training, self._runs = device, training, runs
        blank = untrained(training.vocabulary).export()
        self._files = [load_model(run.snapshot).export() if run.snapshot else blank for run in runs]
        self.steps = [int(file != blank) for file in self._files]
        self.faults: dict[int, str] = {}
        # Runs share the counts of the whole split.
        self._counted: dict[tuple[int, int | None], NgramModel] = {}
        # An arm's seeds may give equal models. A score is as large as its panel, so only the last is kept.
        self._last_score: tuple[bytes, Corpus, Score] | None = None

    def advance(self, until: Mapping[int, int], halt: Halt = never) -> None:
        with suppress(Halted):
            for run, step in until.items():
                if self.steps[run] < step:
                    self._files[run] = self._train(
                        self._runs[run].config, self._runs[run].seed, halt
                    ).export()
                    self.steps[run] = 1

    def score(self, run: int, panel: Corpus) -> Score:
        file = self._files[run]
        if not self._last_score or self._last_score[:2] != (file, panel):
            self._last_score = file, panel, self.load(self._device, file, lambda: self._training).score(panel)
        return self._last_score[2]

    def export(self, run: int) -> bytes:
        return self._files[run]

    snapshot = export

    def _train(self, config: NgramConfig, seed: int, halt: Halt) -> NgramModel:
        device, training = self._device, self._training
        text, class_bytes = text_of(device, training), _class_bytes(config, training.vocabulary)
        key = config.order, config.max_bytes and config.max_bytes - class_bytes
        if key not in self._counted:
            self._counted[key] = _count(text, *key, halt)
        if not config.experts:
            return self._counted[key]
        counted, aside = set_aside(training, text, seed)
        # Both stages are fitted on documents that are new to the model, as a panel's will be.
        trial = replace(_count(counted, *key, halt), experts=config.experts)
        predictor = Predictor(device, trial, counted)
        predictor.confine_to(aside)
        factors = fit(device, predictor.samples(aside))
        model = replace(self._counted[key], experts=config.experts, factors=factors)
        if not class_bytes:
            return model
        excerpt = excerpt_of(training, counted)
        traits = traits_from(device, excerpt, training.vocabulary)
        predictor.use(replace(trial, factors=factors, classes=counted_classes(traits, excerpt)))
        clue_factors = fit_scales(predictor.candidates(thinned(aside)))
        classes = counted_classes(traits, excerpt_of(training, text))
        return replace(model, classes=replace(classes, clue_factors=clue_factors))


def _class_bytes(config: NgramConfig, vocabulary: int) -> int:
    """0 for a model without classes. A pruned one has them if they leave half of its file."""
    size = stored_bytes(vocabulary)
    has_room = not config.max_bytes or 2 * size <= config.max_bytes
    return size if config.classes and "cache" in config.experts and has_room else 0


def _count(text: Text, order: int, max_bytes: int | None, halt: Halt) -> NgramModel:
    summary = summarise(text, order, halt)
    if not max_bytes:
        return NgramModel(summary, grams=None)
    budget = max(1, max_bytes - FIXED_BYTES - BYTES_A_TOKEN * text.vocabulary)
    return NgramModel(summary, prune(text, summary, budget, halt))
