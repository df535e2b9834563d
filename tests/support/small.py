"""A small text and a small sheet, for tests that train."""

import functools
import json
import random


@functools.cache
def sample_text(lines=4000, seed=0):
    """Lines with enough grammar to learn, few of them alike."""
    chance = random.Random(seed)
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    words = ["".join(chance.choices(syllables, k=chance.randint(1, 3))) for _ in range(150)]
    follows = {word: chance.sample(words, 3) for word in words}
    text = []
    for _ in range(lines):
        line = [chance.choice(words)]
        while len(line) < 12:
            line.append(chance.choices(follows[line[-1]], (6, 2, 1))[0])
        text.append(" ".join(line))
    return "\n".join(text)


def sheet_text(name, **changes):
    """A small rehearsal on the dataset `text`. JSON is YAML; a key set to None is left out."""
    sheet = {
        "format": 1,
        "name": name,
        "question": "Does training beat the unigram?",
        "trainer": "discrete",
        "dataset": "text",
        "device": "host",
        "config": {"batches": 200},
        "arms": {"a": {}},
        "seeds": [1, 2],
        "controls": ["unigram"],
        "noise": 4,
        "bars": {"beats": "top1 > unigram.top1 + noise"},
        "cost": {"gpu_minutes": 1, "usd": 0},
        "decides": {"keep": "Go on.", "negative": "Stop."},
    }
    return json.dumps({key: value for key, value in (sheet | changes).items() if value is not None})
