"""The count-table baselines: unigram, successor and trigram."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .documents import Indices, Split
from .recipe import BASELINES, FORMAT, START

LIST_LENGTH = 8
CHUNK_TOKENS = 2**22
SIEVE_SIZE = 16_777_213
ID_BITS = 16


def score_baselines(training: Split, panels: Sequence[Split]) -> list[dict[str, Any]]:
    """For each panel, the content of its baselines file."""
    scores: list[dict[str, Any]] = [{"format": FORMAT} for _ in panels]
    lists: list[list[list[int]]] = [[[]] * panel.rows for panel in panels]
    for depth, name in enumerate(BASELINES):
        rows = [np.concatenate(list(_rows(panel, depth))) for panel in panels]
        table = _table(training, depth, np.concatenate(rows) >> ID_BITS)
        for place, panel in enumerate(panels):
            contexts = (rows[place] >> ID_BITS).tolist()
            lists[place] = [
                list(dict.fromkeys(table.get(context, []) + shorter))[:LIST_LENGTH]
                for context, shorter in zip(contexts, lists[place], strict=True)
            ]
            scores[place][name] = _score(lists[place], panel.tokens[panel.is_target].tolist())
    return scores


def _score(lists: list[list[int]], targets: list[int]) -> dict[str, Any]:
    pairs = list(zip(lists, targets, strict=True))
    hits = "".join("1" if ranking[0] == target else "0" for ranking, target in pairs)
    return {
        "top1": hits.count("1"),
        "top8": sum(target in ranking for ranking, target in pairs),
        "hits": hits,
    }


def _rows(split: Split, depth: int) -> Iterator[Indices]:
    """Each row as one number: its last `depth` ids and then its target."""
    for first in range(0, len(split.tokens), CHUNK_TOKENS):
        places = first + np.flatnonzero(split.is_target[first : first + CHUNK_TOKENS])
        rows = split.tokens[places].astype(np.int64)
        for back in range(1, depth + 1):
            # A context stops at its document's start marker.
            places = places - (split.tokens[places] != START)
            rows |= split.tokens[places].astype(np.int64) << (back * ID_BITS)
        yield rows


def _table(training: Split, depth: int, contexts: Indices) -> dict[int, list[int]]:
    """The likeliest targets after each of these contexts. The sieve spares counting nearly all the others."""
    sieve = np.zeros(SIEVE_SIZE, bool)
    sieve[contexts % SIEVE_SIZE] = True
    seen: Indices = np.empty(0, np.int64)
    counts: Indices = np.empty(0, np.int64)
    for rows in _rows(training, depth):
        more, more_counts = np.unique(rows[sieve[(rows >> ID_BITS) % SIEVE_SIZE]], return_counts=True)
        seen, counts = np.append(seen, more), np.append(counts, more_counts)
        if len(seen):
            order = np.argsort(seen, kind="stable")
            seen = seen[order]
            firsts = np.flatnonzero(np.diff(seen, prepend=-1))
            seen, counts = seen[firsts], np.add.reduceat(counts[order], firsts)
    # The sort is stable and `seen` ascends, so ties go to the lowest id.
    ranked = seen[np.lexsort((-counts, seen >> ID_BITS))]
    ranked_contexts, targets = np.divmod(ranked, 2**ID_BITS)
    wanted = np.unique(contexts)
    starts = np.searchsorted(ranked_contexts, wanted)
    ends = np.minimum(np.searchsorted(ranked_contexts, wanted, "right"), starts + LIST_LENGTH)
    return {
        context: targets[start:end].tolist()
        for context, start, end in zip(wanted.tolist(), starts, ends, strict=True)
    }
