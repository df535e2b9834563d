"""The starts `prime_zeta` and `a8`, and the capacity test."""

import hashlib
from collections import Counter, defaultdict

import numpy as np
import pytest

from keepgate_kernels.discrete.config import DiscreteConfig
from keepgate_kernels.discrete.job import DiscreteJob
from keepgate_kernels.evaluation import explain
from keepgate_kernels.model import load_model
from keepgate_kernels.placements import prime_zeta
from keepgate_kernels.settings import SettingError
from tests.kernels import reference, samples

ROOTS = np.array(reference.ROOTS)


def test_prime_zeta_is_the_published_table():
    codes = prime_zeta(4096, 4)
    assert codes[[0, 1, 2, 4095]].tolist() == [[8, 1, 11, 8], [6, 12, 9, 2], [1, 3, 5, 3], [7, 9, 3, 2]]
    digest = hashlib.sha256(ROOTS[codes].astype("<i4").tobytes()).hexdigest()
    assert digest == "e9e03bcd95b78632a7f18d1b27c07d37f0ba82c52eee692c37da011eadac8804"


@pytest.mark.parametrize(("vocabulary", "blocks"), [(2, 2), (256, 2), (1000, 3), (8192, 4)])
def test_prime_zeta_gives_each_token_its_own_code(vocabulary, blocks):
    assert len(np.unique(prime_zeta(vocabulary, blocks), axis=0)) == vocabulary


def test_a8_places_each_token_nearest_to_those_it_follows(device):
    training = samples.corpus(512, 1500)
    pairs = Counter(
        (training.row(row)[-1], int(training.tokens[at])) for row, at in enumerate(training.positions)
    )
    targets = Counter(training.tokens[training.positions].tolist())
    cells = [(first, last) for first in range(16) for last in range(16)]
    ends = ROOTS[np.array(cells)]
    apart = np.abs(ends[:, None] - ends).sum((2, 3))
    homes, placed = prime_zeta(512, 3), {}
    for token in sorted(range(512), key=lambda token: (-targets[token], token)):
        pulls = [(placed[s], pairs[s, token]) for s in placed if (s, token) in pairs]
        home = cells.index((homes[token][0], homes[token][-1]))
        costs, held = (
            sum(count * apart[cell] for cell, count in pulls or [(home, 1)]),
            Counter(placed.values()),
        )
        placed[token] = min((cell for cell in range(256) if held[cell] < 2), key=costs.__getitem__)
    ranks = [sum(placed[other] == placed[token] for other in range(token)) for token in range(512)]
    expected = [[placed[token] // 16, ranks[token], placed[token] % 16] for token in range(512)]

    job = DiscreteJob(device, training, [samples.run_of(training, start="a8", blocks=3)])
    assert load_model(job.export(0)).tables["codes"].tolist() == expected


@pytest.mark.parametrize(("start", "vocabulary"), [("a8", 400), ("a8", 8192), ("prime_zeta", 4097)])
def test_a_start_that_cannot_hold_the_vocabulary_is_refused(start, vocabulary):
    with pytest.raises(SettingError, match=f"start: {start} needs"):
        DiscreteConfig(start=start, blocks=3).resolve(vocabulary, 100)


@pytest.mark.parametrize(
    "settings", [{}, {"read": "relation"}, {"read": "port", "rule": "jump", "start": "a8"}]
)
def test_capacity_scores_the_commonest_target_of_each_query(device, settings):
    training, panel = samples.corpus(256, 900), samples.corpus(256, 400, seed=1)
    job = samples.trained(device, training, [samples.run_of(training, capacity=True, batches=3, **settings)])
    model, table = load_model(job.export(0)), defaultdict(Counter)

    def rows(corpus):
        return list(
            zip(explain(device, model, corpus)[0]["query"], corpus.tokens[corpus.positions], strict=True)
        )

    def commonest(counts):
        return min(counts, key=lambda token: (-counts[token], token))

    for query, target in rows(training):
        table[query][target] += 1
    everything = sum(table.values(), Counter())
    hits = [commonest(table.get(query, everything)) == target for query, target in rows(panel)]
    expected = {
        "code_top1": sum(hits),
        "code_covered": sum(query in table for query, _ in rows(panel)),
        "codes_seen": len(table),
        "codes_repeated": sum(counts.total() > 1 for counts in table.values()),
    }
    score = job.score(0, panel)
    assert score.by_row["code_top1"].tolist() == hits and expected.items() <= score.metrics.items()
    assert 0 < expected["code_covered"] < len(panel)
