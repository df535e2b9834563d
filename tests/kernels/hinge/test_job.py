"""Whole runs: one digest however they are cut up or shared out, halts, starts, faults and scores."""

import hashlib

import numpy as np
import pytest
import safetensors.numpy
from pydantic import ValidationError

from keepgate_kernels.device import open_device
from keepgate_kernels.errors import ModelError
from keepgate_kernels.evaluation import evaluate
from keepgate_kernels.geometry import geometry
from keepgate_kernels.hinge.config import HingeConfig
from keepgate_kernels.hinge.job import HingeJob
from keepgate_kernels.job import Run
from keepgate_kernels.model import Model, load_model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.starts import start_model
from keepgate_kernels.trainers import TRAINERS
from tests.kernels.hinge import reference
from tests.kernels.samples import EARLIER, corpus, random_model, sized

# The arm with batches of 333 rows has come round to the first row again before its last step.
LAST = sized(with_gpu=30, without=10)
MIXED = [
    {"rivals": 1},
    {"rivals": 8, "batch_rows": 333, "start": "sixteen"},
    {"rivals": 64, "blocks": 3, "context": 9, "straight_through": True},
    {"rival_set": "random", "margin": "0.3", "learning_rate": "0.1"},
    {"rival_set": "all", "batch_rows": 21},
]


def run_of(seed=1, earlier=None, snapshot=None, **settings):
    return Run(
        HingeConfig(**{"batches": LAST, "batch_rows": 100, "rivals": 8} | settings), seed, earlier, snapshot
    )


def trained(device, training, runs):
    job = HingeJob(device, training, runs)
    job.advance({number: run.config.batches for number, run in enumerate(runs)})
    return job


def snapshots(job):
    assert not job.faults
    return [hashlib.sha256(job.snapshot(run)).hexdigest() for run in range(len(job.steps))]


@pytest.fixture(scope="module")
def alone(training):
    """Each of the mixed runs by itself, unbroken, on one block of the host."""
    return [snapshots(trained(open_device("host"), training, [run_of(**each)]))[0] for each in MIXED]


def test_every_device_and_team_gives_the_same_bits(any_team_device, training, alone):
    assert [snapshots(trained(any_team_device, training, [run_of(**each)]))[0] for each in MIXED] == alone


@pytest.mark.parametrize("copies", [1, 25])
def test_runs_in_one_job_end_as_they_would_alone(device, training, alone, copies):
    few = [0, 3] if copies > 1 and device.kind == "host" else range(len(MIXED))
    job = trained(device, training, [run_of(**MIXED[number]) for number in few] * copies)
    assert snapshots(job) == [alone[number] for number in few] * copies


def test_checkpoints_and_resuming_change_nothing(any_team_device, training, alone):
    job = HingeJob(any_team_device, training, [run_of(**each) for each in MIXED[:4]])
    job.advance({0: 1, 1: 3, 2: 7})
    job.score(1, training)
    job.advance({1: LAST - 1, 2: LAST})
    runs = [run_of(snapshot=job.snapshot(number), **each) for number, each in enumerate(MIXED[:4])]
    assert HingeJob(any_team_device, training, runs).steps == [1, LAST - 1, LAST, 0]
    assert snapshots(trained(any_team_device, training, runs)) == alone[:4]


@pytest.mark.usefixtures("quick_polls")
def test_halts_change_nothing(any_team_device, training):
    runs = [run_of(batches=10**6, batch_rows=64, rivals=16)]
    job, halted_at = HingeJob(any_team_device, training, runs), set()
    while len(halted_at) < 5:
        answers = iter([False])
        job.advance({0: 10**6}, lambda answers=answers: next(answers, True))
        assert job.steps[0] < 10**6
        halted_at.add(job.steps[0])
    straight = HingeJob(open_device("host"), training, runs)
    for each in (job, straight):
        each.advance({0: max(halted_at) + 3})
    assert snapshots(job) == snapshots(straight)


@pytest.mark.parametrize("rival_set", ["highest", "all"])
def test_the_heaviest_batch_can_be_halted(device, rival_set):
    runs = [
        run_of(seed, batches=2**31 - 1, batch_rows=65536, rivals=64, rival_set=rival_set) for seed in range(8)
    ]
    job = HingeJob(device, corpus(8192, 3000), runs)
    polls = iter(range(4))
    job.advance(dict.fromkeys(range(8), 2**31 - 1), lambda: next(polls, None) is None)
    # One such batch takes the host many seconds, and a card some tens of milliseconds.
    assert max(job.steps) <= (0 if device.kind == "host" else 100)


def test_seeds_give_different_models_and_different_random_rivals(device, training):
    earlier = start_model(HingeConfig(), 300, 7).export()
    job = trained(
        device, training, [run_of(seed, earlier, start=EARLIER, rival_set="random") for seed in (1, 2)]
    )
    assert job.export(0) != job.export(1)


def test_an_earlier_model_gives_the_vectors_and_frames_which_are_not_trained(device, training):
    earlier = random_model(np.random.default_rng(1), 300)
    job = HingeJob(device, training, [run_of(earlier=earlier.export(), start=EARLIER)])
    weights = safetensors.numpy.load(job.snapshot(0))["weights"]
    assert np.array_equal(weights, reference.ROOTS[earlier.tables["codes"]])
    job.advance({0: LAST})
    tables = load_model(job.export(0)).tables
    assert np.array_equal(tables["frames"], earlier.tables["frames"])
    assert not np.array_equal(tables["codes"], earlier.tables["codes"])


def test_scores_are_the_exports_and_the_gap_is_what_it_loses(device, training):
    panel = corpus(300, 400, seed=1)
    job = trained(device, training, [run_of(batches=60)])
    model, metrics = load_model(job.export(0)), job.score(0, panel).metrics
    weights = safetensors.numpy.load(job.snapshot(0))["weights"]
    rows = [(panel.row(index), panel.tokens[panel.positions[index]]) for index in range(len(panel))]
    float_top1 = sum(reference.hits(model, weights, rows, False))
    exported = evaluate(device, model, panel).metrics
    assert metrics == exported | {"float_top1": float_top1, "export_gap": float_top1 - exported["top1"]}
    assert set(metrics) == set(TRAINERS["float_hinge"].metrics) - {"tokens_per_second"}


def test_with_every_cell_kept_a_table_of_roots_has_no_gap(device, training):
    runs = [run_of(batches=0, kept_cells=256), run_of(straight_through=True, kept_cells=256)]
    job = trained(device, training, runs)
    for run in range(2):
        metrics = job.score(run, training).metrics
        assert metrics["float_top1"] == metrics["top1"] > 0


def test_it_learns_a_rule_that_the_read_can_hold(device):
    # With this last root the route reads the middle one of three tokens, turned by a generator.
    codes = start_model(HingeConfig(), 42, 1).tables["codes"]
    codes[1] = geometry().act[1, 0]
    earlier = Model.of_codes(HingeConfig(), codes).export()
    training = Corpus.of_rows([[0, 2 + pair, 1] for pair in range(20)], range(22, 42), 42)
    job = HingeJob(device, training, [run_of(earlier=earlier, start=EARLIER, batches=300, batch_rows=20)])
    before = job.score(0, training).metrics["float_top1"]
    job.advance({0: 300})
    assert before <= 3 < 15 <= job.score(0, training).metrics["float_top1"]


@pytest.mark.parametrize("straight_through", [False, True])
def test_divergence_is_a_fault_of_that_run_alone(any_team_device, training, alone, straight_through):
    wild = run_of(learning_rate="1e8", batches=1, straight_through=straight_through)
    job = trained(any_team_device, training, [wild, run_of(**MIXED[0])])
    assert list(job.faults) == [0]
    assert "lower learning_rate" in job.faults[0]
    job.advance({0: 1})
    assert job.steps == [0, LAST]
    assert hashlib.sha256(job.snapshot(1)).hexdigest() == alone[0]


def test_a_loss_that_is_not_finite_is_a_fault(device, training):
    tensors = safetensors.numpy.load(HingeJob(device, training, [run_of()]).snapshot(0))
    poisoned = safetensors.numpy.save(tensors | {"weights": tensors["weights"] * np.nan})
    job = trained(device, training, [run_of(snapshot=poisoned)])
    assert (job.steps, job.faults) == ([0], {0: "the loss of batch 1 is not finite"})


def test_bad_snapshots_and_steps_are_refused(training):
    host = open_device("host")
    job = trained(host, training, [run_of()])
    good = job.snapshot(0)
    tensors = safetensors.numpy.load(good)
    for snapshot, settings, reason in [
        (good[:-9], {}, "not a snapshot"),
        (job.export(0), {}, "not a snapshot"),
        (safetensors.numpy.save(tensors | {"format": np.array([2])}), {}, "format 2"),
        (safetensors.numpy.save(tensors | {"squares": tensors["squares"][:9]}), {}, "other settings"),
        (good, {"blocks": 3}, "other settings"),
        (good, {"batches": LAST - 1}, "other settings"),
    ]:
        with pytest.raises(ModelError, match=reason):
            HingeJob(host, training, [run_of(snapshot=snapshot, **settings)])
    with pytest.raises(ValueError, match="past the run's last"):
        job.advance({0: LAST + 1})


@pytest.mark.parametrize(
    "settings",
    [
        {"rivals": 0},
        {"rivals": 65},
        {"margin": -1},
        {"margin": "NaN"},
        {"learning_rate": 0},
        {"learning_rate": "1e31"},
    ],
)
def test_settings_out_of_bounds_are_refused(settings):
    with pytest.raises(ValidationError):
        HingeConfig(**settings)
