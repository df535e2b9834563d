from collections import Counter, defaultdict
from functools import cache
from itertools import chain

import numpy as np
import pytest

from keepgate_service.datasets import arrays
from keepgate_service.datasets.text import baselines, counting
from keepgate_service.datasets.text.spelling import Spelling
from keepgate_service.datasets.text.tokens import Tokens


def random_split(chance, length, ids, folder):
    tokens = ids[chance.zipf(1.3, length) % len(ids)]
    tokens[0] = 0
    folder.mkdir()
    block = tokens, (tokens != 0) & (chance.random(length) < 0.8)
    return Tokens.collect([block], folder, Spelling(int(ids.max()) + 1, False, None))


def rows(split):
    row = ()
    for token, is_target in zip(*(each.tolist() for each in split.block(0, 10**6)), strict=True):
        if is_target:
            yield row, token
        row = (*row, token) if token else (0,)


def counted(training):
    counts = defaultdict(Counter)
    for row, target in rows(training):
        for back in range(3):
            counts[back, row[max(0, len(row) - back) :]][target] += 1
    return counts


def by_definition(counts, panel, depth):
    @cache
    def commonest_first(back, ending):
        seen = counts[back, ending]
        return sorted(seen, key=lambda token: (-seen[token], token))

    top1, top8, novel = [], [], []
    for row, target in rows(panel):
        lists = (commonest_first(back, row[max(0, len(row) - back) :]) for back in range(depth, -1, -1))
        ranking = list(dict.fromkeys(chain(*lists)))
        top1.append(ranking[0] == target)
        top8.append(target in ranking[:8])
        novel.append(not counts[depth, row[-depth:]][target])
    return top1, top8, novel


@pytest.mark.parametrize(
    ("seed", "vocabulary", "length"), [(0, 4, 50), (1, 30, 600), (2, 200, 4000), (3, 60, 9), (4, 2, 3000)]
)
def test_baselines_match_their_definition(monkeypatch, tmp_path, seed, vocabulary, length):
    monkeypatch.setattr(baselines, "BLOCK_TOKENS", 257)
    monkeypatch.setattr(baselines, "IN_CACHE", 53)
    monkeypatch.setattr(arrays, "SEARCHED_AT_ONCE", 7)
    for name, small in {"RANGE_KEYS": 40, "MOST_KEYS_AT_ONCE": 64}.items():
        monkeypatch.setattr(counting, name, small)
    chance, most = np.random.default_rng(seed), (999, 65535, 4095)[seed % 3]
    ids = np.array([most, 0, *chance.choice(np.arange(1, most), vocabulary, replace=False)], np.uint16)
    training, *panels = (random_split(chance, size, ids, tmp_path / str(size)) for size in (length, 300, 40))
    counts = counted(training)
    for panel, scores in zip(panels, baselines.score_baselines(training, panels, tmp_path), strict=True):
        for depth, name in enumerate(["unigram", "successor", "trigram"]):
            top1, top8, novel = by_definition(counts, panel, depth)
            assert (scores[f"{name}/top1"].tolist(), scores[f"{name}/top8"].tolist()) == (top1, top8)
        assert scores["novel"].tolist() == novel


def test_large_counts_keep_their_order():
    keys, counts = np.arange(1, 6), np.array([2**16 - 1, 2**31, 2**16, 2**31, 2**20])
    assert baselines._lists(keys, counts, np.zeros(1, np.int64), 4).tolist() == [[2, 4, 5, 3, 1, 0, 0, 0]]
