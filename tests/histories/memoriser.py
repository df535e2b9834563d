"""A trainer that learns nothing but remembers everything, and documents that give it nothing to learn."""

import pickle
import random

import safetensors.numpy

VOCABULARY = 64
CONTEXT = 5


def random_document(chance, length=40):
    return [0, *(chance.randrange(2, VOCABULARY) for _ in range(length))]


def rows_of(split):
    """Each target of a stored split, after the tokens before it."""
    arrays = safetensors.numpy.load(split)
    tokens = arrays["tokens"].tolist()
    return [
        (tuple(tokens[max(0, at - CONTEXT) : at]), tokens[at])
        for at in arrays["is_target"].nonzero()[0].tolist()
    ]


def trained(seed, splits, start=None):
    """A model that knows all that its start model did, and every row of these splits."""
    memory = pickle.loads(start)[1] if start else {}
    for split in splits:
        memory.update(rows_of(split))
    return pickle.dumps((seed, memory))


def scores(model, split):
    seed, memory = pickle.loads(model)
    guess, rows = random.Random(seed), rows_of(split)
    hits = sum(memory.get(context, guess.randrange(VOCABULARY)) == target for context, target in rows)
    return {"rows": len(rows), "top1": hits, "loss": seed}
