"""The mixture's second stage, which scales each token's mass by its classes."""

from dataclasses import replace

import numpy as np
import pytest

from keepgate_kernels.errors import ModelError
from keepgate_kernels.ngram import counting
from keepgate_kernels.ngram.classes import stored_bytes
from keepgate_kernels.ngram.grouping import TRAITS
from keepgate_kernels.ngram.job import NgramJob
from keepgate_kernels.ngram.model import load_model
from keepgate_kernels.rows import Corpus
from tests.kernels.ngram import reference
from tests.kernels.ngram.test_ngram import check_score, load, masses_of, rows_of, text, train


def sentences(length, seed):
    """Words of 8 kinds. A word's kind follows from those of the two before it, and any word of it will do."""
    rng, kinds = np.random.default_rng(seed), [0, 1]
    for slip in rng.random(length - 2) < 0.1:
        kinds.append((kinds[-1] + 1 + kinds[-2] % 2 + slip) % 8)
    tokens = 8 * rng.integers(1, 50, length) + kinds
    tokens[::100] = 0
    return Corpus(tokens, tokens > 0, 400)


@pytest.mark.parametrize("order", [2, 4])
def test_the_second_stage_is_the_reference(device, order):
    training, panel = text(70, 3000, 1), text(70, 70, 2, document=25)
    model = load_model(train(device, training, order=order))
    # Factors that all differ show any token that is put in a wrong bucket.
    factors = np.random.default_rng(0).integers(256, 14_000, model.classes.clue_factors.shape, np.uint16)
    traits = [reference.Traits(*row) for row in model.classes.traits.tolist()]
    oracle = reference.Scales(rows_of(training), order, traits, factors.tolist())
    scaled, unscaled = (
        load(device, training, replace(model, classes=classes).export())
        for classes in (replace(model.classes, clue_factors=factors), None)
    )
    expected = [
        (oracle.masses(past, mixed), target)
        for (past, target), mixed in zip(
            rows_of(panel), masses_of(device, unscaled, panel).tolist(), strict=True
        )
    ]
    assert masses_of(device, scaled, panel).tolist() == [masses for masses, _ in expected]
    check_score(scaled.score(panel), expected)


def test_classes_foretell_pairs_that_training_never_saw(device, monkeypatch):
    training, panel = sentences(8000, 1), sentences(500, 2)
    files = [train(device, training, classes=classes) for classes in (False, True)]
    without, scaled = (load(device, training, file).score(panel).metrics for file in files)
    assert scaled["bits"] < 0.9 * without["bits"] and scaled["top8"] > without["top8"]
    assert replace(load_model(files[1]), classes=None).export() == files[0]
    monkeypatch.setitem(counting.PART_ROWS, device.kind, 3000)
    assert train(device, training) == files[1]


def test_a_pruned_model_has_classes_if_they_leave_half_of_its_file(device):
    training, size = text(64, 2000, 1), 2 * stored_bytes(64)
    assert not load_model(train(device, training, max_bytes=size - 1)).classes
    file = train(device, training, max_bytes=size)
    assert load_model(file).classes and len(file) <= size
    whole = load(device, training, train(device, training))
    assert (
        NgramJob.load(device, file, None).score(training).metrics["bits"]
        == whole.score(training).metrics["bits"]
    )


def test_classes_that_would_index_past_a_table_are_refused(device):
    model = load_model(train(device, text(64, 500, 1)))
    classes = model.classes
    damaged = [{"levels": classes.levels[:-1]}, {"levels": classes.levels + 100}]
    damaged += [
        {"traits": classes.traits | column} for column in 64 * np.eye(TRAITS.itemsize, dtype=np.uint8)
    ]
    for tables in damaged:
        with pytest.raises(ModelError, match="do not fit"):
            load_model(replace(model, classes=replace(classes, **tables)).export())
