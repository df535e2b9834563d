"""Between text and token ids. A dataset of token files has no tokenizer: its text is ids, with spaces."""

import json
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from tokenizers import Tokenizer

from keepgate.errors import KeepgateError
from keepgate_kernels.job import Exported
from keepgate_kernels.rows import START_MARKER, Corpus

END_MARKER = 1
SAMPLES, SAMPLE_PROMPT, SAMPLE_TOKENS = 3, 6, 32

_load = lru_cache(maxsize=4)(Tokenizer.from_buffer)


def encode(tokenizer: bytes | None, text: str, vocabulary: int) -> list[int]:
    if tokenizer:
        return list(_load(tokenizer).encode(text.encode(errors="replace").decode()).ids)
    if all(word.isdecimal() and len(word) < 6 and int(word) < vocabulary for word in text.split()):
        return list(map(int, text.split()))
    raise KeepgateError(
        f"this dataset has no tokenizer: give the prompt as ids below {vocabulary}, like '5 17'"
    )


def decode(tokenizer: bytes | None, ids: Sequence[int]) -> str:
    """Each document that the model ends is a line."""
    if not tokenizer:
        return " ".join(map(str, ids))
    documents: list[list[int]] = [[]]
    for token in ids:
        if token == END_MARKER:
            documents.append([])
        elif token != START_MARKER:
            documents[-1].append(token)
    return "\n".join(map(_load(tokenizer).decode, documents))


def samples(model: Exported, panel: Corpus, tokenizer: bytes | None) -> bytes:
    """How the model continues the panel's first documents, as JSON for the run's record."""
    found = []
    for start in np.flatnonzero(panel.tokens == START_MARKER)[:SAMPLES]:
        prompt = _to_end(panel.tokens[start + 1 : start + 1 + SAMPLE_PROMPT].tolist())
        made = _to_end(model.generate([START_MARKER, *prompt], SAMPLE_TOKENS))
        found.append({"prompt": decode(tokenizer, prompt), "text": decode(tokenizer, made)})
    return json.dumps({"format": 1, "samples": found}).encode()


def _to_end(ids: list[int]) -> list[int]:
    return ids[: ids.index(END_MARKER)] if END_MARKER in ids else ids
