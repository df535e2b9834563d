"""An n-gram model and its file."""

from dataclasses import dataclass, fields

import numpy as np

from keepgate_kernels.errors import ModelError
from keepgate_kernels.ngram.classes import Classes
from keepgate_kernels.ngram.counting import WHOLE_MASS, Summary
from keepgate_kernels.ngram.kernels import SCORE_ROWS
from keepgate_kernels.ngram.pruning import Grams, pack_grams, unpack_grams
from keepgate_kernels.ngram.text import MAX_ORDER
from keepgate_kernels.source import Array
from keepgate_kernels.tensors import MALFORMED, from_model_file, to_model_file

FORMAT = 1
FACTORS_SHAPE = SCORE_ROWS.struct("Factors")["of"].shape
# What each name in a sheet's `experts` stands for in weights.cuh.
EXPERTS = {"pointer": ("POINTER",), "cache": ("UNIGRAM", "BIGRAM", "TRIGRAM", "TOPIC")}


@dataclass(frozen=True)
class NgramModel:
    summary: Summary
    grams: list[Grams] | None
    """For contexts of 1 token, 2 and so on. With None, they are counted from the training split."""
    experts: tuple[str, ...] = ()
    factors: Array | None = None
    """The `Factors` struct of weights.cuh, if there are experts."""
    classes: Classes | None = None

    @property
    def vocabulary(self) -> int:
        return len(self.summary.unigram)

    @property
    def expert_bits(self) -> int:
        return sum(1 << SCORE_ROWS.constant(name) for expert in self.experts for name in EXPERTS[expert])

    def export(self) -> bytes:
        tables = dict(vars(self.summary))
        if self.factors is not None:
            tables["factors"] = self.factors
        if self.classes:
            tables |= vars(self.classes)
        if self.grams is not None:
            tables["grams"] = pack_grams(self.grams)
        return to_model_file(FORMAT, {"trainer": "ngram", "experts": self.experts}, tables)


def untrained(vocabulary: int) -> NgramModel:
    """It gives every token the same mass."""
    nothing = np.zeros(vocabulary, np.uint32)
    return NgramModel(Summary(np.zeros((1, 3), np.uint64), nothing, nothing, nothing[:1]), grams=[])


def load_model(file: bytes) -> NgramModel:
    """Whatever a kernel would use as an index or a divisor is checked here."""
    try:
        settings, tables = from_model_file(FORMAT, file)
        summary = Summary(*(tables[field.name] for field in fields(Summary)))
        experts, factors, vocabulary = tuple(settings["experts"]), tables.get("factors"), len(summary.unigram)
        grams = unpack_grams(tables["grams"], vocabulary) if "grams" in tables else None
        classes = Classes(*(tables[field.name] for field in fields(Classes))) if "traits" in tables else None
        if not (
            summary.discounts.shape == (summary.order, 3)
            and len(grams or ()) < summary.order <= MAX_ORDER
            and (summary.discounts <= np.array([1, 2, 3], np.uint64) * WHOLE_MASS).all()
            and summary.unigram.shape == summary.frequencies.shape == (vocabulary,)
            and 2 <= vocabulary <= 2**16
            and set(experts) <= EXPERTS.keys()
            and (not experts or tables["factors"].view(np.uint32).shape == FACTORS_SHAPE)
            and (not classes or ("cache" in experts and classes.fits(vocabulary)))
        ):
            raise ValueError("its tables do not fit its settings")
    except (*MALFORMED, IndexError) as error:
        raise ModelError(f"not an n-gram model file: {error}") from error
    return NgramModel(summary, grams, experts, factors, classes)
