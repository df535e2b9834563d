"""Seeded models, rows and corpora for the kernel tests."""

import numpy as np

from keepgate_kernels.device import has_gpu
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.job import DiscreteJob
from keepgate_kernels.job import Run
from keepgate_kernels.model import Model
from keepgate_kernels.model_settings import ModelConfig
from keepgate_kernels.rows import Corpus

READS = ("route", "last", "flock", "relation")
OBJECTIVES = ("A", "R", "occupancy")
EARLIER = {"sheet": "earlier", "arm": "model"}


def sized(*, with_gpu, without):
    """A card's thousands of threads need larger cases than the host does to take the same paths."""
    return with_gpu if has_gpu() else without


def pick(rng, *options):
    return options[rng.integers(len(options))]


def model_settings(rng, read, contexts):
    return {
        "read": read,
        "blocks": pick(rng, 2, 3, 4),
        "context": pick(rng, *contexts),
        "kept_cells": pick(rng, 1, 2, 3, 5, 8, 31, 256),
        "flock_kept": pick(rng, 1, 2, 5, 8),
        "sweeps": pick(rng, 1, 1, 2, 3, 5),
        "objective": pick(rng, *OBJECTIVES),
        "token_margin": pick(rng, None, 0, 5, 64),
        "address_margin": pick(rng, 8, 0, 3, 64),
        "crowd": pick(rng, None, 0, 2),
    }


def random_model(rng, vocabulary, **settings):
    """With few roots in play, tokens share cells and codes, which is where the writer's shortcuts are."""
    config = ModelConfig(**settings)
    roots = rng.permutation(16)[: pick(rng, 2, 3, 6, 16)]
    model = Model.of_codes(config, rng.choice(roots, (vocabulary, config.blocks)))
    return model.with_read_values(rng.integers(*((0, 64) if config.read == "route" else (-1, 2)), 64))


def random_rows(rng, vocabulary, longest, count):
    lengths = [longest, *rng.integers(1, longest + 1, count - 1)]
    return [(rng.integers(vocabulary, size=n).tolist(), int(rng.integers(vocabulary))) for n in lengths]


def corpus_of(rows, vocabulary):
    return Corpus.of_rows(*zip(*rows, strict=True), vocabulary)


def text(vocabulary, length, document=40, seed=0):
    """Tokens and target flags: Zipf-like, and half of the tokens follow from the one before."""
    rng = np.random.default_rng(seed)
    tokens = (vocabulary ** rng.random(length)).astype(int).clip(1, vocabulary - 1)
    follows = np.flatnonzero(rng.random(length - 1) < 0.5)
    tokens[follows + 1] = tokens[follows] * 7 % (vocabulary - 1) + 1
    tokens[rng.random(length) < 1 / document] = 0
    tokens[0] = 0
    return tokens.astype(np.uint16), (tokens != 0) & (rng.random(length) < 0.95)


def corpus(vocabulary, length, document=40, seed=0):
    return Corpus(*text(vocabulary, length, document, seed), vocabulary)


def run_of(training, seed=1, model=None, snapshot=None, **settings):
    """A run from `model`, whose settings it takes, or else from the config's own start."""
    if model is not None:
        settings = dict(model.config) | settings | {"start": EARLIER}
    config = DiscreteConfig(**settings).resolve(training.vocabulary, len(training))
    return Run(config, seed, model.export() if model else None, snapshot)


def trained(device, training, runs):
    job = DiscreteJob(device, training, runs)
    job.advance({number: run.config.batches for number, run in enumerate(runs)})
    assert not job.faults
    return job
