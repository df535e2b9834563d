"""The float hinge in plain NumPy: matrices, sorts and full scans. Routes come from the integer reference."""

from dataclasses import replace

import numpy as np

from tests.kernels import reference as integer

ROOTS = np.array(integer.ROOTS, float)


def snap(weights):
    by_axis = weights.transpose(2, 0, 1).astype(float, order="C")
    return np.argmin([np.abs(by_axis - root[:, None, None]).sum(0) for root in ROOTS], 0).astype(np.int8)


def snapped(model, weights):
    return replace(model, tables=model.tables | {"codes": snap(weights)})


def forward(model, weights, rows, straight_through):
    """For each row: the table seen, each block's (token, frame), the query, the scores and the target."""
    model = snapped(model, weights)
    state = integer.state_of(model)
    seen = ROOTS[model.tables["codes"]] if straight_through else weights.astype(float)
    for row, target in rows:
        row = row[-model.config.context :]
        routes = [integer.route(state, row, block) for block in range(model.config.blocks)]
        chosen = [(row[position], np.array(frame)) for position, frame in routes]
        query = np.array([frame @ seen[token, block] for block, (token, frame) in enumerate(chosen)])
        yield seen, chosen, query, -np.abs(query - seen).mean((1, 2)), target


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def drawn(others, count, seed, visit):
    key = mix((mix((mix(seed) + 16) % 2**64) + 0x9E3779B97F4A7C15) % 2**64)
    state = mix((key + visit) % 2**64)

    def draw(number, bound):
        return (mix((state + number) % 2**64) >> 32) * bound >> 32

    stretch = len(others) // count
    places = [draw(0, len(others)) + i * stretch + draw(1 + i, stretch) for i in range(count)]
    return others[np.array(places) % len(others)]


def rivals_of(config, scores, target, seed, visit):
    others = np.delete(np.arange(len(scores)), target)
    if config.rival_set == "all":
        return others
    if config.rival_set == "random":
        return drawn(others, min(config.rivals, len(others)), seed, visit)
    return others[np.argsort(-scores[others], kind="stable")[: config.rivals]]


def address_term(codes, query, target):
    """The term, and its slope in the query."""
    cells = 16 * codes[:, 0].astype(int) + codes[:, -1]
    gaps = query[[0, -1]] - ROOTS[np.transpose(np.divmod(np.arange(256), 16))]
    own, others, slopes = gaps[cells[target]], gaps[np.setdiff1d(cells, cells[target])], np.zeros(query.shape)
    rival = others[np.abs(others).sum((1, 2)).argmin()] if len(others) else np.inf
    hinge = max(0, 1 + (np.abs(own).sum() - np.abs(rival).sum()) / 8)
    slopes[[0, -1]] = (hinge > 0) * (np.sign(own) - np.sign(rival)) / 8
    return hinge, slopes


def loss_and_gradient(config, model, weights, rows, seed=1, step=0):
    """Each row's loss, and the gradient of their mean."""
    losses, gradient = [], np.zeros(weights.shape)
    codes = snap(weights) if config.address_term else None
    passes = forward(model, weights, rows, config.straight_through)
    for visit, (seen, chosen, query, scores, target) in enumerate(passes, step * len(rows)):
        rivals = rivals_of(config, scores, target, seed, visit)
        arguments = float(config.margin) - scores[target] + scores[rivals]
        losses.append(np.maximum(arguments, 0).mean())
        # Rounding in the mean over three blocks must not wake a hinge whose argument is exactly 0.
        active = rivals[arguments > 1e-12]
        by_score = np.zeros(len(scores))
        by_score[active], by_score[target] = 1, -len(active)
        moved = np.flatnonzero(by_score)
        by_token = by_score[moved, None, None] * np.sign(query - seen[moved])
        gradient[moved] += by_token
        for block, (token, frame) in enumerate(chosen):
            gradient[token, block] -= frame.T @ by_token[:, block].sum(0)
        if config.address_term:
            hinge, slopes = address_term(codes, query, target)
            losses[-1] += hinge
            for block, (token, frame) in enumerate(chosen):
                gradient[token, block] += frame.T @ slopes[block] * len(rivals) * query.size
    return np.array(losses), gradient / (len(rows) * len(rivals) * query.size)


def hits(model, weights, rows, straight_through):
    return [
        scores.argmax() == target for *_, scores, target in forward(model, weights, rows, straight_through)
    ]
