"""The model's fixed geometry, built from the octonions, and the look-up tables that the kernels use."""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate, combinations
from typing import Any

import numpy as np

from keepgate_kernels.source import LAYOUT, Array

TRIPLES = ((1, 2, 4), (2, 3, 5), (3, 4, 6), (4, 5, 7), (5, 6, 1), (6, 7, 2), (7, 1, 3))
ROOTS = 16
MOVES = 16


@dataclass(frozen=True)
class Geometry:
    frames: Array
    """8 x 8 matrices; 1 to 15 are the generators."""
    roots: Array
    act: Array
    compose: Array
    carry: Array
    branch: Array


def _left_product(unit: int) -> Array:
    matrix = np.zeros((8, 8), np.int64)
    matrix[unit, 0], matrix[0, unit] = 1, -1
    for triple in TRIPLES:
        if unit in triple:
            place = triple.index(unit)
            following, last = triple[(place + 1) % 3], triple[(place + 2) % 3]
            matrix[last, following], matrix[following, last] = 1, -1
    return matrix


def _numbers(items: Array, among: Array) -> Array:
    """The place of each of `items` in `among`."""
    place = {item.tobytes(): number for number, item in enumerate(among)}
    flat = items.reshape(-1, *among.shape[1:])
    return np.array([place[item.tobytes()] for item in flat]).reshape(items.shape[: 1 - among.ndim])


def _carries(act: Array, compose: Array, root: int) -> list[int]:
    found = {root: 0}
    reached = [root]
    for here in reached:
        for generator in range(1, MOVES):
            if (there := int(act[generator, here])) not in found:
                found[there] = compose[generator, found[here]]
                reached.append(there)
    return [found[other] for other in range(ROOTS)]


@cache
def geometry() -> Geometry:
    generators = [_left_product(i) @ _left_product(j) for i, j in combinations(range(1, 7), 2)]
    group = [np.eye(8, dtype=np.int64)]
    seen = {group[0].tobytes()}
    for frame in group:
        for found in (frame @ generator for generator in generators):
            if found.tobytes() not in seen:
                seen.add(found.tobytes())
                group.append(found)
    frames = np.array(group)
    first = (2, 2, 0, 0, 0, 0, 0, 0)
    roots = np.array([first, *sorted({tuple(root) for root in (frames @ first).tolist()} - {first})])
    act = _numbers(np.einsum("fij,rj->fri", frames, roots), roots)
    compose = _numbers(frames[:, None] @ frames[None, :], frames)
    carry = np.array([_carries(act, compose, root) for root in range(ROOTS)])
    branch = np.stack([np.arange(ROOTS), act[1], np.argsort(act[1])], axis=1)
    return Geometry(frames, roots, act, compose, carry, branch)


def _remoteness(differences: Array) -> Array:
    """Orders differences by L1 length, then by how many components are not zero."""
    order: Array = np.abs(differences).sum(-1) * 16 + np.count_nonzero(differences, axis=-1)
    return order


def _packed(values: Array, bits: int) -> Any:
    """The last axis as one number, its first entry lowest."""
    return (values.astype(np.int64) << bits * np.arange(values.shape[-1])).sum(-1).astype(np.uint64)


def _frontier(length: int) -> list[int]:
    """The widths of a row's nodes that have no parent, oldest first."""
    digits = np.base_repr(length, 3)
    return [3 ** (len(digits) - 1 - place) for place, digit in enumerate(digits) for _ in range(int(digit))]


@cache
def kernel_tables() -> Array:
    """The `Geometry` struct of layout.cuh."""
    base = geometry()
    roots = base.roots.astype(np.int8)
    remoteness = _remoteness(roots[:, None] - roots)
    steps = np.abs(roots[:, None] - roots).sum(-1) // LAYOUT.constant("STEP")
    at = steps[:, None, :] == np.arange(4)[:, None]
    axis = np.nonzero(roots)[1].reshape(ROOTS, 2)
    turned = base.act[:MOVES].T
    sums = (roots[:, None, None] + roots[:, None] + roots).reshape(-1, 8)
    frontiers = [_frontier(length) for length in range(256)]
    return LAYOUT.pack(
        "Geometry",
        rows_at=_packed(np.repeat(at[:, :3], ROOTS, axis=-1).reshape(ROOTS, 3, 4, 64), 1),
        vector=_packed(roots, 8),
        steps=_packed(steps, 2),
        closeness=_packed(np.searchsorted(np.unique(remoteness), remoteness), 2),
        ring=_packed(at, 1),
        neighbours=np.nonzero(at[:, 1])[1].reshape(ROOTS, 2),
        axis=axis,
        component=np.take_along_axis(roots, axis, 1),
        act=base.act,
        compose=base.compose,
        carry=base.carry,
        branch=np.pad(base.branch, ((0, 0), (0, 1))),
        first_move=(turned[:, :, None] == turned[:, None, :]).argmax(-1),
        frontier_size=[len(widths) for widths in frontiers],
        frontier=[list(accumulate([0, *widths] + [0] * (11 - len(widths)))) for widths in frontiers],
        first_port=[remoteness[:, : max(ports, 1)].argmin(-1) for ports in range(ROOTS)],
        next_port=remoteness[:, base.branch].argmin(-1).T,
        consensus=_remoteness(sums[:, None] - 3 * roots).argmin(-1).reshape(ROOTS, ROOTS, ROOTS),
    )
