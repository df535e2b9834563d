"""Model files, starts and corpora."""

import hashlib

import numpy as np
import pytest
import safetensors.numpy

from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.errors import ModelError
from keepgate_kernels.model import load_model
from keepgate_kernels.rows import Corpus
from keepgate_kernels.starts import distinct, sixteen, start_model
from tests.kernels import reference as ref
from tests.kernels import samples


@pytest.mark.parametrize("read", samples.READS)
def test_a_model_survives_its_file(read):
    rng = np.random.default_rng(1)
    model = samples.random_model(rng, 50, **samples.model_settings(rng, read, (30,)))
    loaded = load_model(model.export())
    assert ref.state_of(loaded) == ref.state_of(model)
    assert loaded.export() == model.export()


@pytest.mark.parametrize(
    "change",
    [
        {"codes": np.full((50, 4), 16, np.int8)},
        {"codes": np.zeros((50, 3), np.int8)},
        {"codes": np.zeros((8193, 4), np.int8)},
        {"codes": np.zeros((50, 4), np.float32)},
        {"frames": np.full((4, 5), -1, np.int8)},
        {"gates": np.zeros((4, 5), np.int8)},
        {"settings": np.frombuffer(b'{"format": 2}', np.uint8)},
        {"settings": np.frombuffer(b'{"format": 1, "context": 999}', np.uint8)},
        {"settings": np.frombuffer(b"7", np.uint8)},
    ],
)
def test_an_illegal_model_file_never_reaches_a_kernel(change):
    tables = safetensors.numpy.load(samples.random_model(np.random.default_rng(0), 50).export())
    with pytest.raises(ModelError):
        load_model(safetensors.numpy.save(tables | change))


@pytest.mark.parametrize(("vocabulary", "blocks"), [(2, 2), (256, 2), (1000, 3), (4096, 3), (8192, 4)])
def test_distinct_gives_each_token_its_own_code_evenly_over_the_cells(vocabulary, blocks):
    codes = distinct(vocabulary, blocks, seed=7).astype(int)
    cells = np.bincount(16 * codes[:, 0] + codes[:, -1], minlength=256)
    assert len({tuple(code) for code in codes.tolist()}) == vocabulary
    assert cells.max() - cells.min() <= 1
    assert not np.array_equal(codes, distinct(vocabulary, blocks, seed=8))


def test_a_seed_means_the_same_in_every_version():
    assert hashlib.sha256(distinct(4096, 4, seed=1).tobytes()).hexdigest()[:16] == "d4873edad1d926e7"


def test_sixteen_follows_its_formula():
    def root(seed, coordinate):
        z = seed ^ coordinate ^ 0x9E3779B9
        z ^= (z << 13) % 2**32
        z ^= z >> 17
        return (z ^ z << 5) & 15

    codes = sixteen(4096, 4, seed=2**32 - 5)
    assert codes.ravel().tolist() == [root(2**32 - 5, coordinate) for coordinate in range(16384)]
    assert len(np.unique(codes, axis=0)) == 16


def test_an_earlier_model_gives_its_codes_and_the_gates_that_both_reads_have():
    earlier = samples.random_model(np.random.default_rng(0), 50, read="flock", context=9)
    config = DiscreteConfig(read="relation", context=27, start=samples.EARLIER)
    tables = start_model(config, 50, 1, earlier.export()).tables
    assert np.array_equal(tables["codes"], earlier.tables["codes"])
    assert np.array_equal(tables["gates"], np.pad(earlier.tables["gates"], ((0, 0), (0, 1))))
    assert not tables["edge_gates"].any()
    with pytest.raises(ModelError, match="50 tokens of 4 blocks"):
        start_model(config, 51, 1, earlier.export())


@pytest.mark.parametrize("stretch", [100, 500, 10**6])
def test_a_row_stops_at_its_documents_start(monkeypatch, stretch):
    monkeypatch.setattr("keepgate_kernels.rows.STRETCH", stretch)
    tokens, is_target = samples.text(50, 3000, document=200)
    corpus = Corpus(tokens, is_target, 50)
    expected = [row[-243:] for row, _ in ref.rows_of(tokens, is_target)]
    assert [corpus.row(index) for index in range(len(corpus))] == expected


@pytest.mark.parametrize(("tokens", "flags"), [([0, 9], [0, 1]), ([0, 1], [0]), ([0, 1], [1, 0]), ([], [])])
def test_a_bad_corpus_is_refused(tokens, flags):
    with pytest.raises(ModelError):
        Corpus(np.array(tokens, np.uint16), np.array(flags, np.uint8), 9)


def test_the_default_dose_is_one_pass():
    assert DiscreteConfig().resolve(4096, 10**6).batches == 16404
    assert DiscreteConfig(coordinates=64, read="relation").resolve(4096, 10**6).batches == 257


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"frozen": ["vectors", "read"]}, "nothing is left to learn"),
        ({"frozen": ["vectors"], "read": "last"}, "nothing is left to learn"),
        ({"blocks": 2}, "give only 256"),
        ({"guard": True}, "only 1000 training rows"),
    ],
)
def test_settings_that_do_not_combine_are_refused(settings, reason):
    with pytest.raises(ValueError, match=reason):
        DiscreteConfig(**settings).resolve(4096, 1000)
