"""Fits the mixture's weights, and then its scales, on documents that are set aside."""

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.ngram.classes import CLUES_SHAPE, UNSCALED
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
# The second stage is fitted on this many of those tokens at most. Its buckets start from 20 rows' worth.
SCALED_TOKENS, SCALE_SWEEPS, SCALE_PRIOR = 2**15, 3, 20
ROW = 2**24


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


def thinned(aside: Text) -> Text:
    """The same documents, with targets at even steps only."""
    places = np.arange(aside.count)
    is_target = aside.has_targets_at(places) & (places * SCALED_TOKENS % aside.count < SCALED_TOKENS)
    return Text(
        aside.device, aside.tokens, np.packbits(is_target, bitorder="little"), aside.count, aside.vocabulary
    )


def fit_scales(candidates: Array) -> Array:
    """One clue at a time, scales each factor by the targets that its bucket had over those expected."""
    factors = np.full(CLUES_SHAPE, UNSCALED, np.int64)
    is_drawn = candidates["weight"] > 0
    sizes = is_drawn.sum(axis=1)
    targets, drawn = sizes.cumsum() - sizes, candidates[is_drawn]
    weights, by_clue = drawn["weight"].astype(np.int64), drawn["buckets"].T.copy()
    for clue in [*range(len(factors))] * SCALE_SWEEPS:
        buckets, old = by_clue[clue].astype(np.intp), factors[clue].copy()
        weights *= np.repeat((ROW << 32) // np.add.reduceat(weights, targets), sizes)
        weights >>= 32
        found = np.bincount(buckets[targets], minlength=len(old)) + SCALE_PRIOR
        expected = SCALE_PRIOR * ROW * old // UNSCALED
        np.add.at(expected, buckets, weights)
        factors[clue] = (old * found * ROW // expected).clip(UNSCALED // 16, 2**16 - 1)
        weights *= ((factors[clue] << 16) // old).take(buckets)
        weights >>= 16
    return factors.astype(np.uint16)
