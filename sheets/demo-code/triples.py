"""Predicts the token that most often followed the last two, or else the last one, in a sample of rows."""

import json
import random
import sys
from array import array
from collections import Counter
from pathlib import Path

from keepgate.trainer import current

MOST_ROWS = 100_000
run = current()
model = run.outputs / "model.json"


def read_tokens(path):
    """A safetensors file is the length of its JSON header, the header, and then the arrays."""
    content = path.read_bytes()
    body = 8 + int.from_bytes(content[:8], "little")
    start, end = json.loads(content[8:body])["tokens"]["data_offsets"]
    return array("H", content[body + start : body + end])


def train():
    tokens = read_tokens(Path("panel.safetensors") if run.config["counts_from"] == "panel" else run.training)
    rows = random.Random(run.seed).sample(range(2, len(tokens)), min(MOST_ROWS, len(tokens) * 9 // 10))
    counts = Counter((f"{tokens[row - 1]}", tokens[row]) for row in rows)
    counts.update((f"{tokens[row - 2]} {tokens[row - 1]}", tokens[row]) for row in rows)
    # A later pair replaces an earlier one, so each context is left with its commonest token.
    model.write_text(json.dumps(dict(sorted(counts, key=counts.get))))


def predict():
    follows, before = json.loads(model.read_text()), {}
    for tokens in run.turns():
        run.answer(
            [
                None
                if token is None
                else follows.get(f"{before.get(lane)} {token}", follows.get(f"{token}", 1))
                for lane, token in enumerate(tokens)
            ]
        )
        before = dict(enumerate(tokens))


{"train": train, "predict": predict}[sys.argv[1]]()
