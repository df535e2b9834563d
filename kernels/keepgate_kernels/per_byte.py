"""From the bits of a split's targets to bits per byte of their text."""

import json
import re
from decimal import Decimal
from functools import lru_cache

import numpy as np

from keepgate_kernels.rows import END_MARKER, Corpus
from keepgate_kernels.source import Array

UNITS_IN_A_BIT = 4096
PLACES = 6
ONE_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


def per_byte(panel: Corpus, bits: int) -> dict[str, int | Decimal]:
    """The metrics `bytes` and `bpb`, or neither if the dataset has no tokenizer. `bits` is in 4096ths."""
    if not panel.tokenizer:
        return {}
    size = int(token_bytes(panel.tokenizer, panel.vocabulary)[panel.tokens[panel.positions]].sum())
    return {"bytes": size, "bpb": Decimal(bits * 10**PLACES // (UNITS_IN_A_BIT * size)).scaleb(-PLACES)}


@lru_cache(maxsize=2)
def token_bytes(tokenizer: bytes, vocabulary: int) -> Array:
    """How many bytes of text each id stands for. A marker, or an id with no token, counts as one."""
    parsed = json.loads(tokenizer)
    model = parsed["model"]
    ids = model["vocab"] if model["type"] != "Unigram" else {p: i for i, (p, _) in enumerate(model["vocab"])}
    # A byte-level tokenizer spells each byte as one character.
    is_byte_level = '"ByteLevel"' in json.dumps([parsed["pre_tokenizer"], parsed["decoder"]])
    joiner = model.get("continuing_subword_prefix")
    lengths = {
        token: len(piece) if is_byte_level else _text_bytes(piece, joiner) for piece, token in ids.items()
    }
    lengths |= {t["id"]: 1 if t["special"] else len(t["content"].encode()) for t in parsed["added_tokens"]}
    return np.array([max(1, lengths.get(token, 1) * (token > END_MARKER)) for token in range(vocabulary)])


def _text_bytes(piece: str, joiner: str | None) -> int:
    """SentencePiece writes a space as ▁. WordPiece marks the pieces that have no space before them."""
    if joiner:
        piece = piece.removeprefix(joiner) if piece.startswith(joiner) else f" {piece}"
    return 1 if ONE_BYTE.fullmatch(piece) else len(piece.replace("▁", " ").encode())
