"""The kernels' rows and single steps, held to the plain reference on seeded random cases."""

import numpy as np
import pytest

from keepgate_kernels.conformance import describe_rows
from keepgate_kernels.discrete.step import step
from keepgate_kernels.errors import ModelError
from keepgate_kernels.evaluation import evaluate
from keepgate_kernels.model import Model
from keepgate_kernels.model_settings import ModelConfig
from keepgate_kernels.rows import Corpus
from tests.kernels import reference as ref
from tests.kernels import samples
from tests.kernels.samples import READS, corpus_of, pick, random_model, random_rows, sized

CONTEXTS = (1, 2, 9, 26, 81, 242, 243)


def checked_steps(device, model, rows, coordinates):
    """A step on each coordinate, all from this model."""
    state, corpus = ref.state_of(model), corpus_of(rows, model.vocabulary)
    eligible = ref.eligible(state, rows)
    steps = [step(device, model, corpus, coordinate) for coordinate in coordinates]
    for coordinate, made in zip(coordinates, steps, strict=True):
        losses, move = ref.propose(state, eligible, coordinate)
        assert (made.losses, made.move, made.refused) == (losses, move, not eligible)
        assert ref.state_of(made.model) == ref.moved(state, coordinate, move)[0]
    return steps


@pytest.mark.parametrize("read", READS)
def test_rows_match_the_reference(device, read):
    for seed in range(sized(with_gpu=35, without=14)):
        rng = np.random.default_rng([seed, READS.index(read)])
        vocabulary = (2, 3, 17, 300, 60)[seed % 5] if seed != 4 else 8192
        model = random_model(rng, vocabulary, **samples.model_settings(rng, read, [CONTEXTS[seed % 7]]))
        rows = random_rows(rng, vocabulary, model.config.context + pick(rng, 0, 0, 30), 3)
        assert describe_rows(device, model, corpus_of(rows, vocabulary)) == ref.results(
            ref.state_of(model), rows
        )


@pytest.mark.parametrize("read", READS)
def test_steps_match_the_reference(device, read):
    voids = moves = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        vocabulary = pick(rng, 2, 3, 6, 12, 40)
        # With one cell kept, a move can leave a row with no rival.
        settings = samples.model_settings(rng, read, (1, 3, 5, 10)) | ({} if seed % 3 else {"kept_cells": 1})
        model = random_model(rng, vocabulary, **settings)
        rows = random_rows(rng, vocabulary, model.config.context, 4)
        vectors, values = model.tables["codes"].size, len(ref.state_of(model).values)
        coordinates = rng.integers([0, 0, vectors - 1], [vectors, vectors, vectors + values]).tolist()
        for made in checked_steps(device, model, rows, coordinates):
            voids += None in made.losses
            moves += made.move != 0
    assert voids and moves


def test_a_step_on_the_last_of_8192_tokens(device):
    rng = np.random.default_rng(0)
    model = Model.of_codes(ModelConfig(blocks=3, read="last"), rng.integers(16, size=(8192, 3)))
    checked_steps(device, model, [([8191], 5), ([7], 8191)], [3 * 8192 - 1])


def test_five_sweeps_with_every_gate_open_do_not_overflow(device):
    config = ModelConfig(read="relation", sweeps=5, context=243)
    codes = np.zeros((3, 4))
    codes[:, 1] = [1, 7, 12]
    rows = random_rows(np.random.default_rng(0), 3, 243, 2)
    for sign in (1, -1):
        model = Model.of_codes(config, codes).with_read_values(np.full(64, sign))
        assert describe_rows(device, model, corpus_of(rows, 3)) == ref.results(ref.state_of(model), rows)


@pytest.fixture(scope="module")
def crowded():
    """A model, some rows, and their loss, which 32 bits cannot hold."""
    config = ModelConfig(read="last", objective="occupancy", crowd=0, token_margin=64)
    codes = np.zeros((8192, 4))
    # Eight tokens stand apart with the query, which spares the ranking a look at the crowd in every row.
    codes[:8] = 9
    model = Model.of_codes(config, codes)
    (one,) = ref.results(ref.state_of(model), [([1], 8)])
    tokens = np.tile([0, 1, 8], 65536)
    assert one["loss"] * 65536 > 2**32
    return model, Corpus(tokens, tokens == 8, 8192), one["loss"] * 65536


def test_a_panels_loss_past_32_bits(device, crowded):
    model, rows, loss = crowded
    assert evaluate(device, model, rows).metrics["loss"] == loss


def test_a_batchs_loss_past_32_bits(any_team_device, crowded):
    model, rows, loss = crowded
    assert step(any_team_device, model, rows, 401).losses[0] == loss


def test_panel_metrics_are_the_sums_over_its_rows(device):
    rng = np.random.default_rng(3)
    model = Model.of_codes(ModelConfig(context=9, kept_cells=1), rng.choice([0, 2, 5, 9], (24, 4)))
    tokens, is_target = samples.text(24, 400)
    rows = ref.rows_of(tokens, is_target)
    results = ref.results(ref.state_of(model), rows)
    hits = [result["top8"][0] == target for result, (_, target) in zip(results, rows, strict=True)]
    cells = (16 * model.tables["codes"][:, 0].astype(int) + model.tables["codes"][:, 3]).tolist()
    admitted = sum(result["R"] == 0 for result in results)

    score = evaluate(device, model, samples.corpus(24, 400))

    assert score.by_row["top1"].tolist() == hits
    assert score.cell_counts == [cells.count(cell) for cell in range(256)]
    assert score.metrics == {
        "rows": len(rows),
        "top1": sum(hits),
        "top8": sum(target in result["top8"] for result, (_, target) in zip(results, rows, strict=True)),
        "admitted": admitted,
        "candidates": sum(result["token_rivals"] for result in results) + admitted,
        "loss": sum(result["loss"] for result in results),
        "token_hinge": sum(result["T"] for result in results),
        "address_hinge": sum(result["A"] for result in results),
        "rank_hinge": sum(result["R"] for result in results),
        "rivalless": sum(result["token_rivals"] == 0 for result in results),
        "cells": len(set(cells)),
        "codes": len(set(ref.state_of(model).codes)),
    }
    assert all(score.metrics[name] for name in ("top1", "rivalless"))


def test_a_coordinate_that_the_model_lacks_is_refused(device):
    model = Model.of_codes(ModelConfig(read="last"), np.zeros((2, 4)))
    with pytest.raises(ModelError, match="no coordinate 8"):
        step(device, model, corpus_of([([0], 1)], 2), 8)
