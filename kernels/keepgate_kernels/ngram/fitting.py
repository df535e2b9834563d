"""Fits the mixture's weights by expectation-maximisation, on documents that are set aside."""

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.ngram.kernels import EXPECT, blocks_for
from keepgate_kernels.ngram.model import FACTORS_SHAPE
from keepgate_kernels.ngram.predicting import REACH, SAMPLE
from keepgate_kernels.ngram.text import Text
from keepgate_kernels.rows import Corpus
from keepgate_kernels.seeds import draws
from keepgate_kernels.source import Array

# A tenth of the training split is set aside, up to this many tokens, and from eight documents at least.
MOST_TOKENS, SHARE, FEWEST_DOCUMENTS = 2**17, 10, 8
SWEEPS = 5
# Each sum of a bucket starts from 30 rows' worth, so that a bucket with few rows changes little.
PRIOR = 30 << EXPECT.constant("SHARE_BITS")
GREATEST_FACTOR, LEAST_FACTOR = 2**32 - 1, 2**16
SHARES = EXPECT.struct("Shares")


def set_aside(corpus: Corpus, text: Text, seed: int) -> tuple[Text, Text]:
    """The text that is still counted, and the documents that are not. A long one gives only its beginning."""
    budget = min(MOST_TOKENS, text.count // SHARE + 2)
    longest = min(REACH, budget // FEWEST_DOCUMENTS + 2)
    drawn = draws(budget, seed, stream=0) % np.uint64(len(text.starts))
    documents = drawn[np.sort(np.unique(drawn, return_index=True)[1])].astype(np.int64)
    firsts = text.starts[documents].astype(np.int64)
    ends = np.minimum(np.r_[text.starts, text.count][documents + 1], firsts + longest)
    enough = np.searchsorted((ends - firsts).cumsum(), budget) + 1
    spans = sorted(zip(firsts[:enough].tolist(), ends[:enough].tolist(), strict=True))
    places = np.concatenate([np.arange(first, end) for first, end in spans])
    aside = Text.of(text.device, corpus.tokens[places], corpus.is_target[places], text.vocabulary)
    return text.without(spans), aside


def fit(device: Device, samples: Buffer) -> Array:
    """One feature at a time, scales each factor by what its expert earned over what it weighed."""
    count = samples.size // SAMPLE.itemsize
    factors = np.full(FACTORS_SHAPE, GREATEST_FACTOR, np.uint32)
    # Kneser-Ney starts with eight times the weight of any other expert.
    factors[0, :, 1:] //= 8
    for feature in [*range(len(factors))] * SWEEPS:
        shares = device.zeros(SHARES.itemsize)
        device.launch(
            EXPECT,
            blocks_for(device, EXPECT, count),
            samples=samples,
            factors=device.upload(factors),
            shares=shares,
            count=count,
            feature=feature,
        )
        [found] = device.download(shares, SHARES)
        earned, weighed = (found[name].astype(object) + PRIOR for name in ("earned", "weighed"))
        scaled = factors[feature].astype(object) * earned // weighed
        factors[feature] = np.maximum(
            LEAST_FACTOR, scaled * GREATEST_FACTOR // scaled.max(axis=1, keepdims=True)
        )
    return factors
