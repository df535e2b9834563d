"""Whole runs: against the plain reference, across devices and team shapes, and across interruptions."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np
import pytest

from keepgate_kernels.device import open_device
from keepgate_kernels.discrete import teams
from keepgate_kernels.discrete.job import DiscreteJob
from keepgate_kernels.errors import ModelError
from keepgate_kernels.host import HostDevice
from keepgate_kernels.model import load_model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.trainers import TRAINERS
from tests.kernels import reference as ref
from tests.kernels import samples
from tests.kernels.samples import READS, pick, run_of, sized, trained

COUNTERS = ("accepted", "refused", "audits", "rollbacks")
GUARD = {"rows": 200, "every": 16, "slack": 1}
# Without a GPU, the rules whose reads are slow stop short of a pass over all the coordinates.
SLOW_READS = sized(with_gpu=(), without=("flock", "relation"))
FEW_BATCHES = sized(with_gpu=50, without=32)
RULES = {
    "default": {},
    "sixteen": {"start": "sixteen", "kept_cells": 16, "objective": "R"},
    "occupancy": {"objective": "occupancy", "blocks": 3, "token_margin": 12},
    "last": {"read": "last", "kept_cells": 256, "address_margin": 0},
    "flock": {"read": "flock", "schedule": "interleaved"},
    "relation": {"read": "relation", "schedule": "interleaved"},
    "sweeps": {"read": "relation", "schedule": "interleaved", "sweeps": 3, "coordinates": 8},
    "bvg": {"coordinates": 64, "batches": 300},
    "guard": {"guard": GUARD},
    "guarded bvg": {"guard": GUARD, "coordinates": 3},
    "wide": {"batch_rows": 1000, "batches": 100},
    "wide bvg": {"batch_rows": 130, "coordinates": 5, "batches": 100, "guard": GUARD},
    "frames": {"frozen": ["vectors"], "batches": 60},
}


@cache
def reference_case(seed):
    rng = np.random.default_rng(seed)
    vocabulary, read = pick(rng, 3, 5, 9), READS[seed % 4]
    tokens, is_target = samples.text(vocabulary, 40, document=8, seed=seed)
    training = Corpus(tokens, is_target, vocabulary)
    # Few cells kept, so that batches are refused and the guard has something to lose.
    settings = samples.model_settings(rng, read, (1, 3, 4)) | {"kept_cells": pick(rng, 1, 1, 2, 3, 256)}
    model = samples.random_model(rng, vocabulary, **settings)
    coordinates = pick(rng, 1, 1, 3, 7)
    run = run_of(
        training,
        model=model,
        batches=sized(with_gpu=60, without=35) // coordinates,
        batch_rows=pick(rng, 1, 3),
        coordinates=coordinates,
        schedule=pick(rng, "canonical", "interleaved"),
        frozen=pick(rng, [], [], ["read"], [] if read == "last" else ["vectors"]),
        guard=pick(rng, None, {"rows": 9, "every": pick(rng, 1, 4, 7), "slack": pick(rng, 0, 1)}),
    )
    return training, run, *ref.train(ref.state_of(model), run.config, ref.rows_of(tokens, is_target))


def test_runs_match_the_reference(any_team_device):
    seen = Counter()
    for seed in range(24):
        training, run, state, counts = reference_case(seed)
        job = trained(any_team_device, training, [run])
        metrics = job.score(0, training).metrics
        assert ref.state_of(load_model(job.export(0))) == state, seed
        assert [metrics[name] for name in COUNTERS] == [counts[name] for name in COUNTERS], seed
        seen += counts
    assert all(seen[name] for name in (*COUNTERS, "joint")), seen


@pytest.fixture(scope="module")
def training():
    return samples.corpus(sized(with_gpu=100, without=40), 5000)


@pytest.fixture(scope="module")
def runs(training):
    """Rules whose batches are heavy make only a few; the others make a pass over all the coordinates."""
    rules = [
        rule | {"batches": FEW_BATCHES} if "batches" in rule or rule.get("read") in SLOW_READS else rule
        for rule in RULES.values()
    ]
    return [run_of(training, seed, context=30, **rule) for seed, rule in enumerate(rules)]


@pytest.fixture(scope="module")
def unbroken(training, runs):
    job = trained(open_device("host"), training, runs)
    return [job.snapshot(number) for number in range(len(runs))]


def test_a_run_alone_on_a_team_ends_as_one_among_many(any_team_device, training, runs, unbroken):
    assert [trained(any_team_device, training, [run]).snapshot(0) for run in runs] == unbroken


def test_teams_that_share_a_launch_keep_apart(training, runs, unbroken):
    job = trained(HostDevice(team=8), training, runs[-4:])
    assert [job.snapshot(number) for number in range(4)] == unbroken[-4:]


def test_short_tiles_change_nothing(monkeypatch, training, runs, unbroken):
    monkeypatch.setattr(teams, "ENOUGH_AHEAD", 1)
    device = HostDevice(team=16)
    for number in (4, 6):
        assert teams.formation(runs[number].config, 16).tile_rows < 64
        assert trained(device, training, [runs[number]]).snapshot(0) == unbroken[number]


def test_a_team_that_shares_out_a_batchs_rows_moves_open_gates_as_one_block_does(any_team_device, training):
    model = samples.random_model(np.random.default_rng(2), training.vocabulary, read="flock", context=30)
    run = run_of(training, model=model, frozen=["vectors"], batch_rows=70, batches=16)
    alone = trained(open_device("host"), training, [run])
    assert trained(any_team_device, training, [run]).snapshot(0) == alone.snapshot(0)
    assert alone.score(0, training).metrics["accepted"] > 1


@cache
def long_reads(read, blocks, context):
    """A corpus, a run, and the job in which one block of the host has done it."""
    training = samples.corpus(100, 3000, document=400)
    model = samples.random_model(np.random.default_rng(1), 100, read=read, blocks=blocks, context=context)
    run = run_of(training, model=model, coordinates=62, batch_rows=20, batches=9)
    return training, run, trained(open_device("host"), training, [run])


@pytest.mark.parametrize(
    ("read", "blocks", "context"), [("relation", 4, 243), ("relation", 2, 40), ("flock", 3, 100)]
)
def test_reads_made_beforehand_change_nothing(any_team_device, read, blocks, context):
    training, run, alone = long_reads(read, blocks, context)
    assert teams.reads_beforehand(run.config, teams.formation(run.config, 8))
    assert trained(any_team_device, training, [run]).snapshot(0) == alone.snapshot(0)
    assert alone.score(0, training).metrics["accepted"] > 1


def test_checkpoints_and_resumes_change_nothing(device, training, runs, unbroken):
    for step in sized(with_gpu=(0, 1, 16, 37, 48), without=(0, 1, 16, 19)):
        job = DiscreteJob(device, training, runs)
        job.advance(dict.fromkeys(range(len(runs)), step))
        assert job.steps == [step] * len(runs)
        runs = [replace(run, snapshot=job.snapshot(number)) for number, run in enumerate(runs)]
    job = trained(device, training, runs)
    assert [job.snapshot(number) for number in range(len(runs))] == unbroken


@pytest.mark.usefixtures("quick_polls")
def test_a_halt_interrupts_an_endless_launch_and_loses_nothing(any_team_device, training):
    run = run_of(training, batches=2**31 - 1, batch_rows=4096, guard=GUARD, coordinates=2)
    job, polls = DiscreteJob(any_team_device, training, [run]), count()
    job.advance({0: run.config.batches}, halt=lambda: next(polls) > 3)
    assert job.steps[0] < 2**17
    until = {0: job.steps[0] + 3}
    job.advance(until)
    straight = DiscreteJob(any_team_device, training, [run])
    straight.advance(until)
    assert job.snapshot(0) == straight.snapshot(0)


@pytest.mark.usefixtures("quick_polls")
def test_a_halt_interrupts_one_huge_batch(device):
    training = samples.corpus(4, 70000, document=5000)
    model = samples.random_model(np.random.default_rng(0), 4, read="relation", sweeps=5)
    job = DiscreteJob(device, training, [run_of(training, model=model, batch_rows=65536, coordinates=64)])
    polls = count()
    job.advance({0: 1}, halt=lambda: next(polls) > 0)
    assert job.steps == [0]


def test_an_evaluation_only_run_scores_its_start(device, training):
    earlier = trained(device, training, [run_of(training)])
    model = load_model(earlier.export(0))
    job = trained(device, training, [run_of(training, model=model, batches=0, guard=GUARD)])
    metrics = job.score(0, training).metrics
    assert metrics == earlier.score(0, training).metrics | dict.fromkeys(COUNTERS, 0)
    unasked = {"tokens_per_second", "code_top1", "code_covered", "codes_seen", "codes_repeated"}
    assert set(metrics) == set(TRAINERS["discrete"].metrics) - unasked


def test_a_snapshot_of_another_run_is_refused(device, training, runs, unbroken):
    for snapshot, message in ((unbroken[1], "other settings"), (b"junk", "not a snapshot")):
        with pytest.raises(ModelError, match=message):
            DiscreteJob(device, training, [replace(runs[0], snapshot=snapshot)])


def test_every_rule_gives_one_digest_on_both_devices_at_full_dose(cuda):
    training = samples.corpus(4096, 300_000, document=800)
    rules = [*RULES.values(), {"guard": True}, {"batch_rows": 65536, "batches": 20}]
    runs = [run_of(training, seed, **rule) for seed, rule in enumerate(rules)]
    host, together = trained(open_device("host"), training, runs), trained(cuda, training, runs)
    for number, run in enumerate(runs):
        alone = trained(cuda, training, [run])
        assert host.snapshot(number) == together.snapshot(number) == alone.snapshot(0), rules[number]
        assert host.score(number, training).metrics == alone.score(0, training).metrics
