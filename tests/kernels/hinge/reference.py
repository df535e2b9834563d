"""The float hinge in plain NumPy: matrices, sorts and full scans. Routes come from the integer reference."""

from dataclasses import replace

import numpy as np

from tests.kernels import reference as integer

ROOTS = np.array(integer.ROOTS, float)


def snap(weights):
    return np.abs(weights[:, :, None].astype(float) - ROOTS).sum(-1).argmin(-1).astype(np.int8)


def snapped(model, weights):
    return replace(model, tables=model.tables | {"codes": snap(weights)})


def forward(model, weights, rows, straight_through):
    """For each row: the table seen, each block's (token, frame), the query, the scores and the target."""
    state = integer.state_of(snapped(model, weights))
    seen = ROOTS[snap(weights)] if straight_through else weights.astype(float)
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
    cells = [(code[0], code[-1]) for code in codes]
    gaps = {cell: query[[0, -1]] - ROOTS[list(cell)] for cell in sorted(set(cells))}
    own, slopes = gaps.pop(cells[target]), np.zeros(query.shape)
    rival = min(gaps.values(), key=lambda gap: np.abs(gap).sum(), default=np.inf)
    hinge = max(0, 1 + (np.abs(own).sum() - np.abs(rival).sum()) / 8)
    slopes[[0, -1]] = (hinge > 0) * (np.sign(own) - np.sign(rival)) / 8
    return hinge, slopes


def loss_and_gradient(config, model, weights, rows, seed=1, step=0):
    """Each row's loss, and the gradient of their mean."""
    losses, gradient = [], np.zeros(weights.shape)
    codes = snap(weights).tolist() if config.address_term else None
    passes = forward(model, weights, rows, config.straight_through)
    for visit, (seen, chosen, query, scores, target) in enumerate(passes, step * len(rows)):
        rivals = rivals_of(config, scores, target, seed, visit)
        arguments = float(config.margin) - scores[target] + scores[rivals]
        losses.append(np.maximum(arguments, 0).mean())
        # Rounding in the mean over three blocks must not wake a hinge whose argument is exactly 0.
        active = rivals[arguments > 1e-12]
        by_score = np.zeros(len(scores))
        by_score[active], by_score[target] = 1, -len(active)
        by_token = by_score[:, None, None] * np.sign(query - seen)
        gradient += by_token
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
