from collections import Counter, defaultdict

import numpy as np
import pytest

from keepgate_service.datasets import baselines
from keepgate_service.datasets.documents import Split


def random_split(chance, length, ids):
    tokens = ids[chance.zipf(1.3, length) % len(ids)]
    tokens[0] = 0
    return Split(tokens, (tokens != 0) & (chance.random(length) < 0.8))


def rows(split):
    row = ()
    for token, is_target in zip(split.tokens.tolist(), split.is_target, strict=True):
        if is_target:
            yield row, token
        row = (*row, token) if token else (0,)


def by_definition(training, panel, depth):
    counts = defaultdict(Counter)
    for row, target in rows(training):
        for back in range(depth + 1):
            counts[back, row[max(0, len(row) - back) :]][target] += 1
    hits, top8 = "", 0
    for row, target in rows(panel):
        ranking = []
        for back in range(depth, -1, -1):
            seen = counts[back, row[max(0, len(row) - back) :]]
            ranking += [token for token in sorted(seen, key=lambda t: (-seen[t], t)) if token not in ranking]
        hits += str(int(ranking[0] == target))
        top8 += target in ranking[:8]
    return {"top1": hits.count("1"), "top8": top8, "hits": hits}


@pytest.mark.parametrize(
    ("seed", "vocabulary", "length"), [(0, 4, 50), (1, 30, 600), (2, 200, 4000), (3, 60, 9)]
)
def test_baselines_match_their_definition(monkeypatch, seed, vocabulary, length):
    monkeypatch.setattr(baselines, "CHUNK_TOKENS", 257)
    chance = np.random.default_rng(seed)
    ids = np.array([65535, 0, *chance.choice(np.arange(1, 65535), vocabulary, replace=False)], np.uint16)
    training, *panels = (random_split(chance, size, ids) for size in (length, 300, 40))
    for panel, scores in zip(panels, baselines.score_baselines(training, panels), strict=True):
        for depth, name in enumerate(["unigram", "successor", "trigram"]):
            assert scores[name] == by_definition(training, panel, depth)
