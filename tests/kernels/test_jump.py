"""The turn and port reads and the jump rule, against their plain reference."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from keepgate_kernels.device import open_device
from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.job import DiscreteJob
from keepgate_kernels.errors import ModelError
from keepgate_kernels.evaluation import evaluate
from keepgate_kernels.generation import generate
from keepgate_kernels.model import Model, load_model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.starts import start_model
from tests.kernels import reference as ref
from tests.kernels import reference_jump as jump
from tests.kernels import samples
from tests.kernels.samples import sized

TURN = {"rule": "jump", "read": "turn", "kept_cells": 256}
PORT = {"rule": "jump", "read": "port"}
FULL = PORT | {"looks": 3, "copy_pointer": True}


def phrases(vocabulary, length, seed):
    """Text whose documents repeat stretches of themselves, so that every table has something to learn."""
    tokens, is_target = samples.text(vocabulary, length, seed=seed)
    for start in range(0, length - 20, 20):
        tokens[start + 12 : start + 18] = tokens[start + 1 : start + 7]
    return Corpus(tokens, is_target, vocabulary), ref.rows_of(tokens, is_target)


def states(device, training, run):
    """The model and the count of moves after each step."""
    job = DiscreteJob(device, training, [run])
    for step in range(run.config.batches + 1):
        job.advance({0: step})
        yield load_model(job.export(0)), job.score(0, training).metrics


@pytest.mark.parametrize(("vocabulary", "start"), [(2, "distinct"), (19, "distinct"), (24, "sixteen")])
def test_the_one_table_rule_is_the_references(device, vocabulary, start):
    training, rows = phrases(vocabulary, 500, seed=vocabulary)
    (model, _), *later = states(device, training, samples.run_of(training, start=start, passes=2, **TURN))
    codes, accepted = ref.state_of(model).codes, 0
    pairs = Counter((row[-1], target) for row, target in rows)
    for model, metrics in later:
        codes, moves = jump.learn_turn(codes, rows)
        accepted += moves
        assert list(ref.state_of(model).codes) == codes
        assert (metrics["accepted"], metrics["top1"]) == (accepted, jump.turn_hits(codes, pairs))


@pytest.mark.parametrize(
    ("vocabulary", "settings"),
    [(40, FULL), (7, FULL | {"context": 3}), (300, FULL | {"looks": 1, "context": 12}), (25, PORT)],
)
def test_each_step_of_the_port_rule_is_the_references(device, vocabulary, settings):
    training, rows = phrases(vocabulary, sized(with_gpu=900, without=400), seed=vocabulary)
    run = samples.run_of(training, passes=2, **settings)
    (model, _), *later = states(device, training, run)
    state, accepted, look, moved = jump.ports_of(model), 0, 0, set()
    for step, (model, metrics) in zip(run.config.jump_steps, later, strict=True):
        look += step == "look"
        state, moves = jump.learn_ports(state, rows, step, look)
        accepted += moves
        assert jump.ports_of(model) == state, step
        assert (metrics["accepted"], metrics["top1"]) == (accepted, jump.hits(state, rows)), step
        moved |= {step} if moves else set()
    assert vocabulary != 40 or moved == set(run.config.jump_steps)


@pytest.mark.parametrize("settings", [FULL, TURN])
def test_a_team_of_blocks_ends_where_one_block_does(any_team_device, monkeypatch, settings):
    training, _ = phrases(40, 9000, seed=1)
    runs = [samples.run_of(training, seed, passes=1, **settings) for seed in (1, 2)]
    alone = samples.trained(any_team_device, training, runs)
    monkeypatch.setattr("keepgate_kernels.jump.launch.ROWS_A_BLOCK", 1000)
    together = samples.trained(any_team_device, training, runs)
    assert [together.snapshot(run) for run in (0, 1)] == [alone.snapshot(run) for run in (0, 1)]


def test_rows_that_share_a_slot_compete_for_it(device):
    """Two frames in play make most addresses collide, which a small text never does by chance."""
    training, rows = phrases(30, 600, seed=3)
    run = samples.run_of(training, passes=1, **FULL)
    job = DiscreteJob(device, training, [run])
    tables = job._states[0].model.tables
    tables["look_frames"] %= 2
    state, look = jump.ports_of(load_model(job.export(0))), 0
    for step in run.config.jump_steps:
        look += step == "look"
        state, _ = jump.learn_ports(state, rows, step, look)
    job.advance({0: run.config.batches})
    assert jump.ports_of(load_model(job.export(0))) == state


def test_the_port_read_goes_through_the_ordinary_writer(device):
    training, _ = phrases(40, 900, seed=1)
    panel, rows = phrases(40, 200, seed=2)
    job = samples.trained(device, training, [samples.run_of(training, kept_cells=3, **FULL)])
    model = load_model(job.export(0))
    ports, state = jump.ports_of(model), ref.state_of(model)
    results = [(ref.write(state, jump.read_port(ports, row), target), target) for row, target in rows]
    score = evaluate(device, model, panel)
    assert score.by_row["top1"].tolist() == [result["top8"][0] == target for result, target in results]
    assert score.metrics["top8"] == sum(target in result["top8"] for result, target in results)
    assert score.metrics["loss"] == sum(result["loss"] for result, _ in results)

    row = max((row for row, _ in rows), key=len)
    prompt = len(row)
    for _ in range(30):
        row = [*row, ref.write(state, jump.read_port(ports, row), 0)["top8"][0]]
    assert generate(device, model, row[:prompt], 30) == row[prompt:]


def test_the_batch_rule_learns_the_turn_read(device, monkeypatch):
    monkeypatch.setattr(ref, "read", lambda state, row: jump.turned(jump.TURN, state.codes[row[-1]]))
    training, rows = phrases(12, 200, seed=0)
    run = samples.run_of(training, read="turn", blocks=3, batch_rows=8, batches=12)
    state, counts = ref.train(ref.state_of(start_model(run.config, 12, run.seed)), run.config, rows)
    assert counts["accepted"]
    assert ref.state_of(load_model(samples.trained(device, training, [run]).export(0))) == state


@pytest.mark.parametrize("settings", [TURN, FULL], ids=["turn", "port"])
def test_a_run_resumed_at_every_step_ends_as_an_unbroken_one(device, settings):
    training, _ = phrases(200, 5000, seed=0)
    run = samples.run_of(training, passes=2, **settings)
    whole = samples.trained(device, training, [run])
    for step in range(1, run.config.batches + 1):
        job = DiscreteJob(device, training, [run])
        job.advance({0: step})
        run = replace(run, snapshot=job.snapshot(0))
    assert run.snapshot == whole.snapshot(0)


def test_runs_of_both_rules_share_a_job_and_seeds_differ(device):
    training, _ = phrases(100, 2000, seed=0)
    kinds = [{"batches": 50}, TURN, FULL]
    seeds = sized(with_gpu=5, without=2)
    runs = [samples.run_of(training, seed, **kind) for kind in kinds for seed in range(seeds)]
    job = samples.trained(device, training, runs)
    exports = [job.export(number) for number in range(len(runs))]
    assert len(set(exports)) == len(runs)
    last = slice(seeds - 1, None, seeds)
    assert exports[last] == [samples.trained(device, training, [run]).export(0) for run in runs[last]]


def halts_on_the_way(job, last):
    """Takes the job through each step, with four times the patience after each halt in it."""
    halts = 0
    for step in range(1, last + 1):
        for patience in (2 * 4**tries for tries in range(20)):
            polls = iter(range(patience))
            job.advance({0: step}, lambda: next(polls, None) is None)  # noqa: B023
            if job.steps[0] == step:
                break
            halts += 1
    return halts


@pytest.mark.usefixtures("quick_polls")
@pytest.mark.parametrize("settings", [TURN, FULL], ids=["turn", "port"])
def test_a_halted_step_is_thrown_away(device, settings):
    training = samples.corpus(*((512, 100_000) if device.kind == "host" else (2048, 1_000_000)))
    run = samples.run_of(training, passes=1, **settings)
    # On a busy machine a step may end before anything looks at the halt. Then another job is tried.
    jobs = (DiscreteJob(device, training, [run]) for _ in range(10))
    job = next(job for job in jobs if halts_on_the_way(job, run.config.batches))
    assert job.snapshot(0) == samples.trained(device, training, [run]).snapshot(0)


@pytest.mark.usefixtures("quick_polls")
@pytest.mark.parametrize("patience", [1, 3], ids=["before its launch", "in the middle"])
def test_a_halt_ends_a_step(device, patience):
    training = samples.corpus(sized(with_gpu=8192, without=4096), 100_000)
    job = DiscreteJob(device, training, [samples.run_of(training, **TURN)])
    before = job.snapshot(0)
    polls = iter(range(patience))
    job.advance({0: 1}, lambda: next(polls, None) is None)
    assert job.snapshot(0) == before


def test_both_devices_give_the_same_bits(cuda):
    training = samples.corpus(4096, 500_000)
    runs = [samples.run_of(training, passes=2, **settings) for settings in (TURN, FULL)]
    jobs = [samples.trained(device, training, runs) for device in (cuda, open_device("host"))]
    for number in range(len(runs)):
        assert jobs[0].snapshot(number) == jobs[1].snapshot(number)


def test_a_port_model_can_be_scored_again_with_fewer_looks(device):
    training, _ = phrases(40, 900, seed=1)
    trained = [model for model, _ in states(device, training, samples.run_of(training, **FULL))]
    run = samples.run_of(training, 9, trained[-1], looks=1, batches=0)
    after_one_look = evaluate(device, trained[-4], training)
    assert (
        DiscreteJob(device, training, [run]).score(0, training).by_row["top1"].tolist()
        == after_one_look.by_row["top1"].tolist()
    )


def test_the_largest_port_model_is_under_a_megabyte():
    assert len(start_model(DiscreteConfig(**FULL), 8192, seed=1).export()) < 1_000_000


@pytest.mark.parametrize(("table", "value"), [("ports", 16), ("look_frames", 64), ("copy_gates", 2)])
def test_an_illegal_port_model_is_refused(table, value):
    model = start_model(DiscreteConfig(**FULL), 20, seed=1)
    with pytest.raises(ModelError, match=table):
        Model(model.config, model.tables | {table: np.full_like(model.tables[table], value)})


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"read": "port"}, "set rule: jump"),
        ({"rule": "jump"}, "not route"),
        (PORT | {"blocks": 3}, "blocks: 4"),
        (PORT | {"start": "sixteen"}, "its own code"),
        (PORT | {"start": samples.EARLIER}, "its own code"),
        (PORT | {"guard": True}, "no guard"),
        (PORT | {"coordinates": 4}, "no coordinates"),
        (PORT | {"batch_rows": 128}, "no batch_rows"),
        (PORT | {"frozen": ["read"]}, "no frozen"),
        (PORT | {"schedule": "interleaved"}, "no schedule"),
        (PORT | {"batches": 16404}, "has 9 steps"),
        (TURN | {"kept_cells": 8}, "kept_cells: 256"),
    ],
)
def test_settings_that_do_not_combine_are_refused(settings, reason):
    with pytest.raises(ValidationError, match=reason):
        DiscreteConfig(**settings)
