"""The n-gram trainer against the plain reference, and the properties that any prediction must have."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from keepgate_kernels.device import open_device
from keepgate_kernels.errors import ModelError
from keepgate_kernels.job import Run
from keepgate_kernels.ngram import counting, golomb, kernels
from keepgate_kernels.ngram.config import NgramConfig
from keepgate_kernels.ngram.fitting import set_aside
from keepgate_kernels.ngram.job import NgramJob
from keepgate_kernels.ngram.model import load_model
from keepgate_kernels.ngram.predicting import SAMPLE, Predictor
from keepgate_kernels.ngram.text import text_of
from keepgate_kernels.rows import Corpus
from keepgate_kernels.settings import SettingError
from tests.kernels.ngram import reference
from tests.kernels.ngram.reference import M
from tests.kernels.samples import sized

PLAIN = {"experts": []}
SMALL = 35_000
LONG = sized(with_gpu=20_000, without=6000)


def text(vocabulary, length, seed, document=60, masked=0.1):
    """A new corpus each time, since one keeps what has been counted from it."""
    return Corpus(*tokens_and_targets(vocabulary, length, seed, document, masked), vocabulary)


@cache
def tokens_and_targets(vocabulary, length, seed, document, masked):
    """Phrases that the language has, and phrases that a document repeats for itself."""
    rng, language = np.random.default_rng(seed), np.random.default_rng(0)

    def phrases(source, count):
        return [
            (vocabulary ** source.random(source.integers(1, 14))).astype(int).clip(1) for _ in range(count)
        ]

    common, tokens = phrases(language, 40), []
    while len(tokens) < length:
        own, end = phrases(rng, 3), len(tokens) + rng.integers(2 * document)
        tokens.append(0)
        while len(tokens) < end:
            tokens += list(
                own[rng.integers(3)] if rng.random() < 0.5 else common[int(40 ** rng.random()) - 1]
            )
    return np.array(tokens[:length], np.uint16), rng.random(length) >= masked


def train(device, training, seed=1, **settings):
    job = NgramJob(device, training, [Run(NgramConfig(**settings), seed)])
    job.advance({0: 1})
    return job.export(0)


def load(device, training, file):
    return NgramJob.load(device, file, lambda: training)


def masses_of(device, model, panel):
    return model.predictor.masses(text_of(device, panel))[panel.positions]


def rows_of(corpus):
    return list(reference.rows(corpus.tokens, corpus.is_target))


def check_against_reference(device, training, panel, order, **settings):
    oracle = reference.KneserNey(rows_of(training), order, training.vocabulary)
    file = train(device, training, order=order, **PLAIN, **settings)
    summary = load_model(file).summary
    assert summary.discounts.tolist() == [discounts[1:] for discounts in oracle.discounts]
    assert +Counter(dict(enumerate(summary.distinct.tolist(), 1))) == Counter(map(len, oracle.counts))
    model = load(device, training, file)
    expected = [(oracle.masses(past), target) for past, target in rows_of(panel)]
    assert masses_of(device, model, panel).tolist() == [masses for masses, _ in expected]
    check_score(model.score(panel), expected)
    return expected


def check_score(score, expected):
    places = np.array([reference.place(masses, target) for masses, target in expected])
    bits = [reference.bits(masses[target]) for masses, target in expected]
    by_row = {"bits": bits, "top1": (places < 1).tolist(), "top8": (places < 8).tolist()}
    assert {name: column.tolist() for name, column in score.by_row.items()} == by_row
    assert all(score.metrics[name] == sum(column) for name, column in by_row.items())


def test_the_definitions_give_their_worked_examples():
    assert (reference.bits(2**36), reference.bits(1), reference.bits(M)) == (49_152, 196_608, 0)
    assert counting.discounts_from([2, 1, 1, 1]) == [M // 2, M // 2, M]


@pytest.mark.parametrize("order", [1, 2, 3, 5, 11])
@pytest.mark.parametrize("part_rows", [700, 10**6])
def test_kneser_ney_is_the_reference(device, monkeypatch, order, part_rows):
    monkeypatch.setitem(counting.PART_ROWS, device.kind, part_rows)
    monkeypatch.setattr(kernels, "HOST_ITEMS", 500)
    check_against_reference(
        device, text(37, 2500, order), text(37, sized(with_gpu=250, without=120), 99), order
    )


@pytest.mark.parametrize("vocabulary", [4096, 65_536])
def test_a_large_vocabulary_is_the_reference_too(device, vocabulary):
    """Every token opens a document twice, so one context has them all as followers."""
    tokens = np.tile(np.outer(np.arange(1, vocabulary), [0, 1]).ravel(), 2)
    panel = Corpus(tokens[-2:], np.ones(2, bool), vocabulary)
    check_against_reference(device, Corpus(tokens, tokens > 0, vocabulary), panel, 2)


def test_a_mass_that_rounds_to_nothing_is_one_and_the_sum_still_holds(device):
    """Forty different tokens come before each ending of one phrase, so each backs off very little."""
    phrase = list(range(2, 13))
    endings = [[0, 20 + other, *phrase[cut:]] for cut in range(10) for other in range(40)]
    tokens = np.concatenate(endings)
    panel = Corpus(np.array([0, *phrase[:-1], 63]), np.ones(12, bool), 64)
    masses, _ = check_against_reference(device, Corpus(tokens, tokens > 0, 64), panel, 11)[-1]
    assert masses[63] == 1 and sum(masses) == M


@pytest.mark.parametrize(
    "settings",
    [PLAIN, {}, {"experts": ["pointer"]}, {"experts": ["cache"], "order": 11}, {"max_bytes": SMALL}],
    ids=str,
)
def test_masses_sum_to_the_whole_and_depend_on_no_later_token(device, settings):
    training, panel = text(200, LONG, 1), text(200, 300, 2, masked=0)
    model = load(device, training, train(device, training, **settings))
    masses = masses_of(device, model, panel)
    assert masses.min() >= 1 and 0.999 * M < masses.sum(axis=1).min() <= masses.sum(axis=1).max() <= M
    check_score(model.score(panel), list(zip(masses.tolist(), panel.tokens[panel.positions], strict=True)))
    rng = np.random.default_rng(0)
    for row in rng.integers(len(panel), size=sized(with_gpu=6, without=3)):
        changed = panel.tokens.copy()
        changed[panel.positions[row] :] = rng.integers(1, 200, len(changed) - panel.positions[row])
        again = masses_of(device, model, Corpus(changed, panel.is_target, 200))
        assert np.array_equal(again[: row + 1], masses[: row + 1])
    second = np.flatnonzero(panel.tokens == 0)[1]
    alone = masses_of(device, model, Corpus(panel.tokens[second:], panel.is_target[second:], 200))
    assert np.array_equal(alone, masses[-len(alone) :])


def test_the_pointer_is_the_latest_of_the_longest_copies(device):
    training, panel = text(6, 500, 1), text(6, 600, 2, document=100)
    model = replace(load_model(train(device, training, **PLAIN)), experts=("pointer",))
    samples = Predictor(device, model, text_of(device, training)).samples(text_of(device, panel))
    found = device.download(samples, SAMPLE)["masses"][
        panel.positions, kernels.SCORE_ROWS.constant("POINTER")
    ]
    assert found.tolist() == [M * (reference.pointer(past) == target) for past, target in rows_of(panel)]
    assert 0 < np.count_nonzero(found) < len(found)


def test_each_expert_saves_bits_where_documents_repeat_themselves(device):
    training, panel = text(200, LONG, 1), text(200, 2000, 2)
    plain, pointer, both = (
        load(device, training, train(device, training, experts=experts)).score(panel).metrics
        for experts in ([], ["pointer"], ["pointer", "cache"])
    )
    assert both["bits"] < pointer["bits"] < 0.9 * plain["bits"]
    assert both["top1"] > plain["top1"] and both["top8"] > plain["top8"]


def test_the_seed_sets_documents_aside_and_they_are_not_counted(device):
    training = text(200, 5000, 1, document=15)
    whole = text_of(device, training)
    counted, aside = set_aside(training, whole, seed=1)
    assert np.array_equal(counted.rows_after + aside.rows_after, whole.rows_after)
    assert 500 <= aside.count < 600
    assert train(device, training, 1) == train(device, training, 1) != train(device, training, 2)


@pytest.mark.parametrize("tokens", [[0, 1], [0, 0, 2, 0], [2, 2, 2], [0, *[2] * 300]], ids=lambda t: len(t))
@pytest.mark.parametrize("max_bytes", [None, SMALL])
def test_the_least_corpora_train(device, tokens, max_bytes):
    corpus = Corpus(np.array(tokens), np.ones(len(tokens), bool), 3)
    model = load(device, corpus, train(device, corpus, max_bytes=max_bytes))
    assert masses_of(device, model, corpus).sum(axis=1).max() <= M


def test_a_pruned_model_fits_stands_alone_and_gains_with_its_size(device, monkeypatch):
    training, panel, bits = text(200, LONG, 1), text(200, 500, 2), []
    for size in (34_368, 36_000, sized(with_gpu=44_000, without=38_000)):
        file = train(device, training, max_bytes=size)
        score = NgramJob.load(device, file, None).score(panel)
        assert size - 5000 < score.metrics["model_bytes"] == len(file) <= size
        bits.append(score.metrics["bits"])
    assert bits[0] > bits[1] > bits[2]
    monkeypatch.setitem(counting.PART_ROWS, device.kind, LONG // 7)
    assert train(device, training, max_bytes=size) == file
    with pytest.raises(SettingError, match="at least 34368 bytes"):
        NgramConfig(max_bytes=34_367).resolve(200, 1)


def test_with_room_for_every_gram_nothing_is_lost(device):
    check_against_reference(device, text(37, 1500, 1), text(37, 100, 2), 6, max_bytes=10**6)


def test_numbers_come_back_from_their_code():
    arrays = [np.array(numbers, np.int64) for numbers in ([], [0], [2**31, 0, 5], range(300))]
    code = golomb.encode(arrays)
    assert len(code) == golomb.coded_bytes(arrays)
    assert [array.tolist() for array in golomb.decode(code)] == [array.tolist() for array in arrays]


def test_generation_takes_each_rows_greatest_mass(device):
    """The models share a training split, and so the counts that generating keeps."""
    training = text(200, 5000, 1)
    prompts = text(200, sized(with_gpu=60, without=25), 2, document=6, masked=0)
    for settings in (
        {},
        PLAIN | {"order": 3},
        PLAIN | {"order": 1},
        PLAIN | {"order": 11},
        {"max_bytes": SMALL},
    ):
        model = load(device, training, train(device, training, **settings))
        following = [model.generate(prompts.tokens[:end].tolist(), 1)[0] for end in prompts.positions]
        assert following == masses_of(device, model, prompts).argmax(axis=1).tolist()
    tokens = [5, 9, *model.generate([5, 9], 10)]
    panel = Corpus(np.array(tokens), np.arange(len(tokens)) > 1, 200)
    assert masses_of(device, model, panel).argmax(axis=1).tolist() == tokens[2:]


def test_a_run_starts_uniform_halts_and_resumes(device):
    training, panel = text(64, 2000, 1), text(64, 100, 2)
    job = NgramJob(device, training, [Run(NgramConfig(), 1)])
    job.advance({0: 1}, halt=lambda: True)
    assert job.steps == [0] and job.score(0, panel).metrics["bits"] == 6 * 4096 * len(panel)
    job.advance({0: 1})
    resumed = NgramJob(device, training, [Run(NgramConfig(), 1, snapshot=job.snapshot(0))])
    assert resumed.steps == [1] and resumed.export(0) == job.export(0)


def test_a_damaged_file_or_another_split_is_refused(device):
    training = text(64, 2000, 1)
    with pytest.raises(ModelError, match="another training split"):
        load(device, text(64, 2000, 2), train(device, training)).score(training)
    file, refused = train(device, training, max_bytes=SMALL, **PLAIN), 0
    for place in range(0, len(file), 61):
        try:
            load(device, training, file[:place] + b"\xff" + file[place + 1 :]).generate([0, 3], 1)
        except ModelError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize("settings", [{"order": 11}, {"max_bytes": 200_000}], ids=str)
@pytest.mark.parametrize("vocabulary", [4096, 5000])
def test_both_devices_give_the_same_bits(cuda, settings, vocabulary):
    training, panel = (text(vocabulary, length, length, document=2000) for length in (400_000, 9000))
    host = open_device("host")
    file = train(cuda, training, **settings)
    assert file == train(host, training, **settings)
    ours, theirs = (load(device, training, file).score(panel) for device in (cuda, host))
    assert all(np.array_equal(ours.by_row[name], theirs.by_row[name]) for name in ours.by_row)
