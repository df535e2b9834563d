"""The model, written plainly from its definitions: 8-vectors, matrices, sorts and full scans.

It shares no code or table with the kernels. A root is a tuple of 8 numbers and a frame a tuple of 8 rows;
ids appear only where a definition breaks a tie by them. What is cached is a function of its arguments alone.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import combinations, islice

import numpy as np


def unit_product(a, b):
    """e_a times e_b, as (sign, index)."""
    if b == 0:
        return 1, a
    if a == b:
        return -1, 0
    for triple in ("124", "235", "346", "457", "561", "672", "713"):
        if f"{a}{b}" in triple * 2:
            return 1, sum(map(int, triple)) - a - b
    sign, index = unit_product(b, a)
    return -sign, index


def left(a):
    columns = [unit_product(a, b) for b in range(8)]
    return tuple(tuple(sign * (index == row) for sign, index in columns) for row in range(8))


@cache
def times(a, b):
    return tuple(map(tuple, (np.array(a) @ np.array(b)).tolist()))


@cache
def act(frame, vector):
    return tuple((np.array(frame) @ vector).tolist())


IDENTITY = tuple(tuple(int(i == j) for j in range(8)) for i in range(8))
GENERATORS = [times(left(i), left(j)) for i, j in combinations(range(1, 7), 2)]
FRAMES = [IDENTITY]
for known in FRAMES:
    FRAMES += [new for new in (times(known, generator) for generator in GENERATORS) if new not in FRAMES]
FIRST = (2, 2, 0, 0, 0, 0, 0, 0)
ROOTS = [FIRST, *sorted({act(frame, FIRST) for frame in FRAMES} - {FIRST})]
ID = {root: number for number, root in enumerate(ROOTS)}


@cache
def apart(x, y):
    """(L1 distance, differing components)."""
    pairs = list(zip(x, y, strict=True))
    return sum(abs(a - b) for a, b in pairs), sum(a != b for a, b in pairs)


@cache
def carry(source, goal):
    paths = [IDENTITY]
    for path in paths:
        if act(path, source) == goal:
            return path
        paths += [times(generator, path) for generator in GENERATORS]
    raise AssertionError("the roots are one orbit")


def branch(root):
    return [root, act(GENERATORS[0], root), act(tuple(zip(*GENERATORS[0], strict=True)), root)]


def scaled(vector, factor):
    return tuple(factor * x for x in vector)


@cache
def snap(vector, terms):
    return min(ROOTS, key=lambda root: apart(vector, scaled(root, terms)))


def consensus(vectors):
    return snap(tuple(map(sum, zip(*vectors, strict=True))), len(vectors))


@dataclass(frozen=True)
class PlainModel:
    config: object = field(hash=False)
    codes: tuple
    """For each token, a root for each block."""
    values: tuple
    """Frame ids or gates."""

    @cached_property
    def cells(self):
        return [16 * ID[code[0]] + ID[code[-1]] for code in self.codes]


def state_of(model):
    codes = tuple(
        zip(*([ROOTS[root] for root in block] for block in model.tables["codes"].T.tolist()), strict=True)
    )
    values = tuple(int(value) for name in model.config.read_tables for value in model.tables[name].flat)
    return PlainModel(model.config, codes, values)


@cache
def stages(context):
    return len([level for level in range(9) if 3**level <= context])


@cache
def nodes_of(length):
    return [(level, i) for level in range(6) for i in range(length // 3**level)]


@cache
def children(node):
    level, i = node
    return [(level - 1, 3 * i + k) for k in range(3)] if level else []


def route(state, row, block):
    """The position that the route ends on, and its frame."""
    count = stages(state.config.context)
    return descend(len(row), state.codes[row[-1]][block], state.values[block * count :][:count])


@cache
def descend(length, last, frames):
    nodes = set(nodes_of(length))
    frontier = sorted(
        (n for n in nodes if (n[0] + 1, n[1] // 3) not in nodes), key=lambda n: n[1] * 3 ** n[0]
    )
    ports = list(zip(ROOTS, frontier, strict=False))
    here, total = ROOTS[0], IDENTITY
    for frame in frames:
        probe = act(FRAMES[frame], last)
        root, node = min(ports, key=lambda port: apart(probe, port[0]))
        here, total = root, times(carry(here, root), total)
        if node[0] == 0:
            return node[1], total
        ports = list(zip(branch(here), children(node), strict=True))
    raise AssertionError("a route ends on a leaf")


def headings(guides):
    return {(level, i): guides[i * 3**level] for level, i in nodes_of(len(guides))}


def edges_of(row, heading, level, i):
    """A node's neighbours by each kind of edge."""
    parent = (level + 1, i // 3)

    def latest(is_linked):
        return [(level, j) for j in islice(filter(is_linked, reversed(range(i))), 1)]

    return [
        [*children((level, i)), parent],
        [node for node in children(parent) if abs(node[1] - i) == 1 and parent in heading],
        latest(lambda j: True),
        latest(lambda j: row[j] == row[i]) if level == 0 else [],
        latest(lambda j: heading[level, j] == heading[level, i]),
    ]


@cache
def relation_scores(row, guides, gates, sweeps):
    heading = headings(guides)
    edges = {node: edges_of(row, heading, *node) for node in heading}
    score = dict.fromkeys(heading, 0)
    prev = {node: 8 - apart(guides[-1], heading[node])[0] for node in heading}
    for _ in range(sweeps):
        for level, i in heading:
            for kind, neighbours in enumerate(edges[level, i]):
                score[level, i] += gates[5 * level + kind] * sum(prev.get(node, 0) for node in neighbours)
        prev = dict(score)
    return score


def flock(state, row, block):
    config, count = state.config, stages(state.config.context)
    guide = config.blocks - 1 if block == 0 else 0
    guides, roots = (tuple(state.codes[token][each] for token in row) for each in (guide, block))
    scores = ()
    if config.read == "relation":
        edge_gates = state.values[config.blocks * count :]
        scores = tuple(relation_scores(tuple(row), guides, edge_gates, config.sweeps).items())
    return gathered(guides, roots, scores, state.values[block * count :][:count], config.flock_kept)


@cache
def gathered(guides, roots, scores, gates, kept):
    heading, last, score = headings(guides), guides[-1], Counter(dict(scores))

    def payload(node, towards):
        if node[0] == 0:
            own = roots[node[1]]
        else:
            own = consensus([payload(child, heading[node]) for child in children(node)])
        return act(carry(heading[node], towards), own)

    terms = [roots[-1]]
    for level, gate in enumerate(gates):
        nodes = [node for node in heading if node[0] == level and (node[1] + 1) * 3**level < len(roots)]
        if gate and nodes:
            nodes.sort(key=lambda node: (-score[node], apart(last, heading[node]), -node[1]))
            terms.append(scaled(consensus([payload(node, last) for node in nodes[:kept]]), gate))
    return consensus(terms)


def read(state, row):
    row = row[-state.config.context :]
    blocks = range(state.config.blocks)
    if state.config.read == "last":
        return state.codes[row[-1]]
    if state.config.read == "route":
        ends = [route(state, row, block) for block in blocks]
        return tuple(act(frame, state.codes[row[place]][block]) for block, (place, frame) in enumerate(ends))
    return tuple(flock(state, row, block) for block in blocks)


@cache
def addresses(first, last):
    """Every cell's distance from a query with these outer roots, the nearest first."""
    far = {c: apart(first, ROOTS[c // 16])[0] + apart(last, ROOTS[c % 16])[0] for c in range(256)}
    return dict(sorted(far.items(), key=lambda item: (item[1], item[0])))


@cache
def distance(a, b):
    """Between two codes."""
    return sum(apart(x, y)[0] for x, y in zip(a, b, strict=True))


def write(state, query, target):
    """A row's result, with the keys of a conformance file."""
    config, cell = state.config, state.cells
    sizes = Counter(cell)

    def d(token):
        return distance(query, state.codes[token])

    def beyond(cells):
        return max(0, cells.index(cell[target]) + 1 - config.kept_cells)

    addr = addresses(query[0], query[-1])
    occupied = sorted(sizes, key=lambda c: (addr[c], c))
    admitted = occupied[: config.kept_cells]
    ranking = sorted((d(token), token) for token in range(len(cell)) if cell[token] in admitted)
    rivals = [far for far, token in ranking if token != target]
    rival_cells = [addr[c] for c in admitted if c != cell[target]]
    t = max(0, config.token_margin + d(target) - min(rivals)) if rivals else 0
    a = max(0, config.address_margin + addr[cell[target]] - min(rival_cells)) if rival_cells else 0
    r, weight = beyond(occupied), 8 * config.blocks
    if config.objective == "occupancy":
        crowding = sum(max(0, sizes[c] - config.crowd) for c in {*admitted, cell[target]})
        loss = 8 * t + weight * beyond(list(addr)) + 8 * crowding
    else:
        loss = 8 * t + weight * (a if config.objective == "A" else r)
    return {
        "query": "".join(f"{ID[root]:x}" for root in query),
        "cells": admitted,
        "top8": [token for _, token in ranking[:8]],
        "T": t,
        "A": a,
        "R": r,
        "token_rivals": len(rivals),
        "address_rivals": len(rival_cells),
        "loss": loss,
    }


def results(state, rows):
    """`rows` are (tokens, target) pairs."""
    return [write(state, read(state, row), target) for row, target in rows]


def moved(state, coordinate, move):
    """The state after a move, and the id that breaks its ties. Vectors are numbered first."""
    token, block = divmod(coordinate, state.config.blocks)
    if token < len(state.codes):
        code = list(state.codes[token])
        code[block] = act(FRAMES[move], code[block])
        codes = (*state.codes[:token], tuple(code), *state.codes[token + 1 :])
        return replace(state, codes=codes), ID[code[block]]
    slot = coordinate - len(state.codes) * state.config.blocks
    values = list(state.values)
    if state.config.read == "route":
        values[slot] = tie = FRAMES.index(times(FRAMES[move], FRAMES[values[slot]]))
    else:
        values[slot], tie = [values[slot], *(gate for gate in (0, -1, 1) if gate != values[slot])][move], 0
    return replace(state, values=tuple(values)), tie


def eligible(state, rows):
    return [row for row, result in zip(rows, results(state, rows), strict=True) if result["token_rivals"]]


def total_loss(state, rows):
    scored = results(state, rows)
    return sum(result["loss"] for result in scored) if all(r["token_rivals"] for r in scored) else None


def propose(state, rows, coordinate):
    """Each move's loss on the eligible `rows`, and the move chosen."""
    is_gate = coordinate >= len(state.codes) * state.config.blocks and state.config.read != "route"
    after = [moved(state, coordinate, move) for move in range(3 if is_gate else 16)]
    loss_of = cache(lambda changed: total_loss(changed, rows))
    losses = [loss_of(changed) for changed, _ in after]
    options = [
        (loss, move != 0, after[move][1], move) for move, loss in enumerate(losses) if loss is not None
    ]
    return losses, min(options)[-1]


def learn(state, rows, coordinates, counts):
    """One batch of BVG-K, of which a single move is the case K = 1."""
    rows = eligible(state, rows)
    counts["refused"] += not rows
    proposals = {coordinate: propose(state, rows, coordinate) for coordinate in coordinates}
    improving = [(losses[move], coordinate, move) for coordinate, (losses, move) in proposals.items() if move]
    if not improving:
        return state
    counts["accepted"] += 1
    together = state
    for _, coordinate, move in improving:
        together, _ = moved(together, coordinate, move)
    best, coordinate, move = min(improving)
    joint = total_loss(together, rows)
    if joint is not None and joint < best:
        counts["joint"] += 1
        return together
    return moved(state, coordinate, move)[0]


def rows_of(tokens, is_target):
    rows, document = [], []
    for token, wanted in zip(tokens.tolist(), is_target.tolist(), strict=True):
        if token == 0:
            document = []
        elif wanted:
            rows.append((document, token))
        document = [*document, token]
    return rows


def train(state, config, rows):
    """A whole run. Returns the last state and the counters."""
    guard = config.guard
    rows, held_out = (rows[: -guard.rows], rows[-guard.rows :]) if guard else (rows, [])

    def admitted(state):
        return sum(result["R"] == 0 for result in results(state, held_out))

    vectors = len(state.codes) * config.blocks
    families = {"vectors": range(vectors), "read": range(vectors, vectors + len(state.values))}
    families = {name: family for name, family in families.items() if family and name not in config.frozen}
    names, cursors, counts = list(families), Counter(), Counter()
    passed, at_start, turn = state, admitted(state), 0
    for batch in range(config.batches):
        if config.schedule == "interleaved":
            name = names[-1] if batch % 8 == 7 else names[0]
        else:
            name = names[turn % len(names)]
        coordinates = families[name][cursors[name] :][: config.coordinates]
        cursors[name] = (cursors[name] + len(coordinates)) % len(families[name])
        turn += cursors[name] == 0
        taken = [rows[(batch * config.batch_rows + r) % len(rows)] for r in range(config.batch_rows)]
        state = learn(state, taken, coordinates, counts)
        if guard and ((batch + 1) % guard.every == 0 or batch + 1 == config.batches):
            counts["audits"] += 1
            if admitted(state) < at_start - guard.slack:
                state = passed
                counts["rollbacks"] += 1
            passed = state
    return state, counts
