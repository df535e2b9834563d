"""The turn and port reads and the jump rule, written plainly from docs/learning.md.

A move's gain is found by making it and counting the hits again, on every row that it could touch.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tests.kernels.reference import FIRST, FRAMES, GENERATORS, ID, ROOTS, act, distance, state_of

TURN = GENERATORS[0]
TURN_BACK = tuple(zip(*TURN, strict=True))


def turned(frame, code):
    return tuple(act(frame, root) for root in code)


@cache
def neighbours(code):
    changed = [(*code[:block], root, *code[block + 1 :]) for block in range(4) for root in ROOTS]
    return [other for other in changed if distance(code, other) == 4]


def number(code):
    return int("".join(f"{ID[code[block]]:x}" for block in (0, 3, 1, 2)), 16)


def code_of(packed):
    first, last, second, third = (ROOTS[int(digit, 16)] for digit in f"{packed:04x}")
    return first, second, third, last


def by_frequency(rows, vocabulary):
    counts = Counter(target for _, target in rows)
    return sorted(range(vocabulary), key=lambda token: -counts[token])


def turn_hits(codes, pairs):
    vectors = np.array(ROOTS)[[[ID[root] for root in code] for code in codes]]
    queries = vectors @ np.transpose(TURN)
    predictions = np.abs(queries[:, None] - vectors).sum((2, 3)).argmin(1)
    return sum(pairs[pair] for pair in enumerate(predictions.tolist()))


def learn_turn(codes, rows):
    """One pass. Returns the codes and the number of moves."""
    pairs = Counter((row[-1], target) for row, target in rows)
    codes, moves = list(codes), 0
    for token in by_frequency(rows, len(codes)):
        successor = max(range(len(codes)), key=lambda target: pairs[token, target])
        jump = turned(TURN_BACK, codes[successor])
        options = [codes[token], *sorted([jump, *neighbours(jump)], key=number)]
        best = max(options, key=lambda code: turn_hits([*codes[:token], code, *codes[token + 1 :]], pairs))
        moves += best != codes[token]
        codes[token] = best
    return codes, moves


@dataclass(frozen=True)
class Ports:
    context: int
    codes: list
    ports: list
    queries: dict
    """By (token, port)."""
    open_gates: set
    """(token, length of the match)."""
    frames: list
    """Each token's, by their ids."""
    looks: dict
    """(key, query) by (look, slot); empty slots are absent."""


def ports_of(model):
    tables = {name: table.tolist() for name, table in model.tables.items() if "look_" not in name}
    keys, queries = model.tables.get("look_keys", np.zeros((0, 0))), model.tables.get("look_queries")

    def entries(name):
        return {(i, j): value for i, row in enumerate(tables.get(name, [])) for j, value in enumerate(row)}

    return Ports(
        model.config.context,
        list(state_of(model).codes),
        tables["ports"],
        {place: code_of(query) for place, query in entries("queries").items()},
        {(token, match + 1) for (token, match), gate in entries("copy_gates").items() if gate},
        [tuple(frames) for frames in model.tables.get("look_frames", np.zeros(0)).tolist()],
        {
            (look + 1, slot): (int(keys[look, slot]), code_of(queries[look, slot]))
            for look, slot in np.argwhere(keys).tolist()
        },
    )


def address(state, row, look):
    """(slot, key), or None where the row has no such look."""
    if len(row) <= look or not state.frames:
        return None
    return address_after(tuple(state.frames[token] for token in row[-look - 1 :]))


@cache
def address_after(frames_by_token):
    roots = [FIRST] * 6
    for frames in reversed(frames_by_token):
        roots = [act(FRAMES[frame], root) for frame, root in zip(frames, roots[1:] + roots[:1], strict=True)]
    slot, key = divmod(sum(ID[root] * 16**place for place, root in enumerate(roots)), 256)
    return (slot, key) if key else None


@cache
def pointer(row):
    """(length of the match, the token after it), or (0, None)."""
    for match in (4, 3, 2, 1):
        for after in range(len(row) - 1, match - 1, -1):
            if row[after - match : after] == row[-match:]:
                return match, row[after]
    return 0, None


def port_slot(state, row):
    return row[-1], state.ports[row[-2]] if len(row) > 1 else 0


def read_port(state, row):
    row = tuple(row[-state.context :])
    for look in (3, 2, 1):
        if place := address(state, row, look):
            key, query = state.looks.get((look, place[0]), (None, None))
            if key == place[1]:
                return query
    match, token = pointer(row)
    if (row[-1], match) in state.open_gates:
        return state.codes[token]
    return state.queries[port_slot(state, row)]


def hits(state, rows):
    return sum(read_port(state, row) == state.codes[target] for row, target in rows)


def move_all(state, rows, coordinate_of, options, moved, least_gain):
    """Each coordinate in turn takes the first of its best options, if that gains enough."""
    served, moves = defaultdict(list), 0
    for row, target in rows:
        served[coordinate_of(row)].append((row, target))
    served.pop(None, None)
    for coordinate, own in served.items():
        best = max((moved(state, coordinate, option) for option in options(own)), key=lambda s: hits(s, own))
        if hits(best, own) - hits(state, own) >= least_gain:
            state, moves = best, moves + 1
    return state, moves


def learn_ports(state, rows, step, look):
    """One step. Returns the state and the number of moves."""
    rows = [(tuple(row[-state.context :]), target) for row, target in rows]

    def targets(own):
        return sorted({target for _, target in own})

    def with_queries(s, slots, target):
        return replace(s, queries=s.queries | dict.fromkeys(slots, s.codes[target]))

    def with_successor(s, token, target):
        return with_queries(s, [(token, port) for port in range(16)], target)

    def with_query(s, slot, target):
        return with_queries(s, [slot], target)

    def with_port(s, token, port):
        return replace(s, ports=[*s.ports[:token], port, *s.ports[token + 1 :]])

    def with_gate(s, gate, _):
        return replace(s, open_gates=s.open_gates | {gate})

    def with_look(s, slot, entry):
        return replace(s, looks=s.looks | {(look, slot): (entry[0], s.codes[entry[1]])})

    def look_slot(row):
        return (address(state, row, look) or [None])[0]

    def look_entries(own):
        return sorted({(address(state, row, look)[1], target) for row, target in own})

    if step == "gather":
        return gather(state, rows)
    steps = {
        "successors": (lambda row: row[-1], targets, with_successor, 1),
        "queries": (lambda row: port_slot(state, row), targets, with_query, 2),
        "ports": (lambda row: row[-2] if row[1:] else None, lambda _: range(16), with_port, 1),
        "copy": (lambda row: (row[-1], pointer(row)[0]), lambda _: ["open"], with_gate, 2),
        "look": (look_slot, look_entries, with_look, 1),
    }
    return move_all(state, [row for row in rows if step != "copy" or pointer(row[0])[0]], *steps[step])


def gather(state, rows):
    predictions = [(state.codes.index(read_port(state, row)), target) for row, target in rows]
    codes, moves = list(state.codes), 0
    for token in by_frequency(rows, len(codes)):
        others = [b if a == token else a for a, b in predictions if (a == token) != (b == token)]
        near = Counter(code for other in others for code in neighbours(codes[other]))
        best = max([codes[token], *sorted(near.keys() - codes, key=number)], key=near.__getitem__)
        moves += best != codes[token]
        codes[token] = best
    now = dict(zip(state.codes, codes, strict=True))
    queries = {slot: now[query] for slot, query in state.queries.items()}
    looks = {slot: (key, now[query]) for slot, (key, query) in state.looks.items()}
    return replace(state, codes=codes, queries=queries, looks=looks), moves
