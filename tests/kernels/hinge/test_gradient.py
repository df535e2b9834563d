"""The loss, its gradient and the update, against the NumPy reference and finite differences.

Tables lie on a grid of binary fractions, so every sum is exact and ties are real ties.
"""

from functools import cache

import numpy as np
import pytest

from keepgate_kernels.hinge.config import HingeConfig
from keepgate_kernels.hinge.launch import HingeRun, loss_and_gradient, train
from keepgate_kernels.hinge.table import FloatTable
from keepgate_kernels.model import Model
from tests.kernels.hinge import reference
from tests.kernels.samples import corpus_of, pick, random_model, random_rows

RIVAL_SETS = ("highest", "all", "random")


def grid_table(rng, vocabulary, blocks, grain):
    return (rng.integers(-3 * grain, 3 * grain + 1, (vocabulary, blocks, 8)) / grain).astype(np.float32)


def state_of(device, config, model, weights):
    table = FloatTable(device, reference.snapped(model, weights), config.straight_through, weights)
    return HingeRun(config, 1, table)


def check_of(config, model, weights, rows, step=0):
    """A function that holds a device to the reference, which is worked out once for all of them."""
    expected_losses, expected = reference.loss_and_gradient(config, model, weights, rows, step=step)
    corpus, snapped = corpus_of(rows, len(weights)), reference.snapped(model, weights)

    def check(device):
        table = FloatTable(device, snapped, config.straight_through, weights)
        losses, gradient = loss_and_gradient(device, corpus, HingeRun(config, 1, table, step))
        np.testing.assert_allclose(losses, expected_losses, rtol=1e-5, atol=1e-9)
        np.testing.assert_allclose(gradient, expected, rtol=1e-12, atol=0)

    return check


@cache
def random_check(rival_set, case):
    rng = np.random.default_rng([case, RIVAL_SETS.index(rival_set)])
    vocabulary = (2, 3, 9, 40, 256, 257, 700, 1300)[case % 8]
    shape = {"blocks": pick(rng, 2, 3, 4), "context": pick(rng, 1, 2, 9, 50, 243)}
    model = random_model(rng, vocabulary, **shape)
    rows = random_rows(rng, vocabulary, 60, pick(rng, 1, 5, 17, 50))
    config = HingeConfig(
        **shape,
        batch_rows=len(rows),
        batches=9,
        rival_set=rival_set,
        rivals=pick(rng, 1, 2, 8, 9, 33, 64),
        margin=pick(rng, "0", "0.125", "1"),
        straight_through=case % 3 == 0,
        address_term=case % 5 < 2,
    )
    weights = grid_table(rng, vocabulary, config.blocks, pick(rng, 1, 64))
    return check_of(config, model, weights, rows, step=case % 5)


@pytest.mark.parametrize("case", range(16))
@pytest.mark.parametrize("rival_set", RIVAL_SETS)
def test_losses_and_gradient_are_the_references(any_team_device, rival_set, case):
    random_check(rival_set, case)(any_team_device)


@cache
def largest_check(rivals, layout):
    rng = np.random.default_rng(rivals)
    weights = grid_table(rng, 8192, 4, 64)
    if layout == "all alike":
        weights[:] = weights[0]
    elif layout == "nearest in few lanes":
        weights[np.arange(8192) % 256 < 63] = grid_table(rng, 63 * 32, 4, 4) / 16
    rows = [([5, 261, 7], 6), ([8191], 0), *random_rows(rng, 8192, 9, 3)]
    config = HingeConfig(batch_rows=len(rows), batches=1, rivals=rivals)
    return check_of(config, random_model(rng, 8192), weights, rows)


@pytest.mark.parametrize("rivals", [1, 8, 64])
@pytest.mark.parametrize("layout", ["scattered", "all alike", "nearest in few lanes"])
def test_the_highest_rivals_of_the_largest_vocabulary(any_team_device, rivals, layout):
    largest_check(rivals, layout)(any_team_device)


@pytest.mark.parametrize(("rival_set", "rivals"), [("highest", 1), ("highest", 8), ("all", 8), ("random", 4)])
def test_the_gradient_is_the_slope_of_the_kernels_own_loss(device, rival_set, rivals):
    rng = np.random.default_rng(3)
    model, rows = random_model(rng, 10, blocks=2), random_rows(rng, 10, 30, 8)
    config = HingeConfig(
        blocks=2,
        batch_rows=8,
        batches=1,
        rival_set=rival_set,
        rivals=rivals,
        margin="0.3",
        address_term=rivals == 1,
    )
    # Inside the roots' length, where the nearest root is not left to a tie that a nudge would break.
    weights, nudge = grid_table(rng, 10, 2, 1024) / 2, 2.0**-13
    corpus, snapped = corpus_of(rows, 10), reference.snapped(model, weights)

    def measure(weights):
        run = HingeRun(config, 1, FloatTable(device, snapped, False, weights))
        losses, gradient = loss_and_gradient(device, corpus, run)
        return losses.mean(dtype=float), gradient

    _, gradient = measure(weights)
    nudges = nudge * np.eye(weights.size, dtype=np.float32).reshape(-1, *weights.shape)
    rises = [measure(weights + each)[0] - measure(weights - each)[0] for each in nudges]
    assert np.count_nonzero(gradient) > 50
    np.testing.assert_allclose(gradient.ravel(), np.array(rises) / 2 / nudge, atol=1e-4)


@pytest.mark.parametrize("rival_set", RIVAL_SETS)
@pytest.mark.parametrize(("margin", "learns"), [("0.5", False), ("1", False), ("1.001", True)])
def test_a_row_that_leads_by_the_margin_gives_exactly_zero(device, rival_set, margin, learns):
    # Token 0 reads as itself and is its own target. Every other token is 8 away in each block: a lead of 1.
    model = Model.of_codes(HingeConfig(), np.array([[0] * 4, *([root] * 4 for root in range(3, 15))]))
    weights = reference.ROOTS[model.tables["codes"]].astype(np.float32)
    config = HingeConfig(batch_rows=1, batches=1, rival_set=rival_set, margin=margin)
    corpus, state = corpus_of([([0], 0)], 13), state_of(device, config, model, weights)
    losses, gradient = loss_and_gradient(device, corpus, state)
    assert (losses.any(), gradient.any()) == (learns, learns)

    train(device, corpus, [state], [1], lambda: False)
    assert np.array_equal(state.table.download(state.table.weights), weights) != learns


def test_random_rivals_differ_and_are_even():
    draws = [reference.drawn(np.arange(21), 8, 5, visit) for visit in range(2100)]
    assert {len(set(rivals)) for rivals in draws} == {8}
    assert np.abs(np.bincount(np.concatenate(draws)) - 800).max() < 80


@pytest.mark.parametrize("straight_through", [False, True])
@pytest.mark.parametrize("rival_set", RIVAL_SETS)
def test_each_step_is_adagrad_a_pull_and_a_snap(any_team_device, rival_set, straight_through):
    rng = np.random.default_rng(8)
    model, rows = random_model(rng, 30, blocks=3), random_rows(rng, 30, 20, 23)
    config = HingeConfig(
        blocks=3, batch_rows=10, batches=5, pull="0.1", rival_set=rival_set, straight_through=straight_through
    )
    weights = rng.normal(size=(30, 3, 8)).astype(np.float32)
    state, squares = state_of(any_team_device, config, model, weights), np.zeros(weights.shape)
    corpus = corpus_of(rows, 30)
    for step in range(5):
        batch = [rows[(10 * step + i) % 23] for i in range(10)]
        _, gradient = reference.loss_and_gradient(config, model, weights, batch, step=step)
        squares += gradient**2
        move = float(config.learning_rate) * (1 - step / 5) * gradient / np.sqrt(np.maximum(squares, 1e-30))
        expected = weights - move
        reached = gradient.any(-1, keepdims=True)
        expected += reached * 0.1 * step / 5 * (reference.ROOTS[reference.snap(weights)] - expected)
        train(any_team_device, corpus, [state], [step + 1], lambda: False)
        weights = state.table.download(state.table.weights)
        np.testing.assert_allclose(weights, expected, atol=1e-6)
        assert np.array_equal(state.table.snapped().tables["codes"], reference.snap(weights))


@pytest.mark.parametrize("straight_through", [False, True])
@pytest.mark.parametrize(("vocabulary", "blocks"), [(2, 2), (7, 3), (600, 4)])
def test_float_hits_rank_the_whole_vocabulary(device, vocabulary, blocks, straight_through):
    rng = np.random.default_rng(vocabulary)
    model, weights = random_model(rng, vocabulary, blocks=blocks), grid_table(rng, vocabulary, blocks, 1)
    rows = random_rows(rng, vocabulary, 30, 70)
    best = [scores.argmax() for *_, scores, _ in reference.forward(model, weights, rows, straight_through)]
    rows[::2] = [(row, target) for (row, _), target in zip(rows[::2], best[::2], strict=True)]
    table = FloatTable(device, reference.snapped(model, weights), straight_through, weights)
    assert table.hits(corpus_of(rows, vocabulary)).tolist() == reference.hits(
        model, weights, rows, straight_through
    )


@pytest.mark.parametrize("rival_set", RIVAL_SETS)
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_loss_that_is_not_finite_stops_the_run_before_any_update(any_team_device, rival_set, poison):
    rng = np.random.default_rng(0)
    model, weights = random_model(rng, 20), grid_table(rng, 20, 4, 8)
    table = FloatTable(
        any_team_device, model, False, np.where(np.arange(20)[:, None, None] == 3, poison, weights)
    )
    state = HingeRun(HingeConfig(batch_rows=9, batches=4, rival_set=rival_set), 1, table)
    train(any_team_device, corpus_of([([1], 2)] * 8 + [([1], 3)], 20), [state], [4], lambda: False)
    assert (state.step, state.fault) == (0, "the loss of batch 1 is not finite")
    assert not table.download(table.squares).any()
