"""The starts that place tokens by a rule, whatever the seed. Both are the UOR-R4 project's designs."""

import math

import numpy as np

from keepgate_kernels.geometry import ROOTS, geometry
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Array

CELLS = ROOTS**2
# The imaginary parts of the zeta function's first sixteen zeros, four for each block.
ZEROS = (
    (14.134725141734693, 21.022039638771555, 25.010857580145688, 30.424876125859513),
    (32.935061587739189, 37.586178158825671, 40.918719012147495, 43.327073280914999),
    (48.005150881167159, 49.773832477672302, 52.970321477714460, 56.446247697063394),
    (59.347044002602353, 60.831778524609809, 65.112544048081606, 67.079810529494173),
)
# The 8,192nd prime is 84,017.
PRIMES_BELOW = 84_018
WORST = np.iinfo(np.int64).max


def prime_zeta(vocabulary: int, blocks: int) -> Array:
    """Each token takes the roots nearest its prime's angles that are still free."""
    scores = _root_scores(vocabulary, blocks)
    codes = _codes_in(_zeta_cells(scores), blocks)
    inner_shape = (ROOTS,) * (blocks - 2)
    is_used = np.zeros((ROOTS, ROOTS, *inner_shape), bool)
    for code, own in zip(codes, scores, strict=True):
        used = is_used[code[0], code[-1], ...]
        code[1:-1] = np.unravel_index(np.where(used, WORST, -sum(np.ix_(*own[1:-1]))).argmin(), inner_shape)
        used[tuple(code[1:-1])] = True
    return codes


def a8(training: Corpus, blocks: int) -> Array:
    """Each token, the most frequent first, takes the free cell nearest to the tokens that it follows."""
    vocabulary = training.vocabulary
    after = np.zeros((vocabulary, vocabulary), np.int64)
    np.add.at(after, (training.tokens[training.positions], training.tokens[training.positions - 1]), 1)
    roots = geometry().roots.astype(np.int64)
    apart = np.abs(roots[:, None] - roots).sum(axis=-1)
    home = _zeta_cells(_root_scores(vocabulary, blocks))
    cells, held = np.full(vocabulary, -1), np.zeros(CELLS, int)
    for token in np.argsort(-after.sum(axis=1), kind="stable"):
        placed = np.flatnonzero(after[token] * (cells >= 0))
        pulls = np.zeros(CELLS, np.int64)
        np.add.at(pulls, cells[placed], after[token, placed])
        pulls[home[token]] += not len(placed)
        by_root = pulls.reshape(ROOTS, ROOTS)
        costs = np.add.outer(apart @ by_root.sum(axis=1), apart @ by_root.sum(axis=0)).ravel()
        cells[token] = np.where(held < vocabulary // CELLS, costs, WORST).argmin()
        held[cells[token]] += 1
    codes = _codes_in(cells, blocks)
    codes[np.argsort(cells, kind="stable"), 1:-1] = np.arange(vocabulary)[:, None] % (vocabulary // CELLS)
    return codes


def _root_scores(vocabulary: int, blocks: int) -> Array:
    """By token, block and root."""
    is_prime = np.arange(PRIMES_BELOW) > 1
    for factor in range(2, math.isqrt(PRIMES_BELOW) + 1):
        is_prime[factor * factor :: factor] = False
    angles = np.multiply.outer(np.log(np.flatnonzero(is_prime)[:vocabulary]), ZEROS[:blocks])
    angles = (angles + np.pi) % (2 * np.pi) - np.pi
    # Two angles' cosines and sines have the length of the square root of 2.
    scaled = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(vocabulary, blocks, 8) * 2**29.5
    whole = np.trunc(scaled + np.copysign(0.5, scaled)).astype(np.int64)
    return np.asarray(whole[:, :, [0, 1, 2, 4, 3, 6, 7, 5]] @ geometry().roots.T)


def _zeta_cells(scores: Array) -> Array:
    cells, held = np.zeros(len(scores), int), np.zeros(CELLS, int)
    for token, own in enumerate(scores):
        is_free = held < -(-len(scores) // CELLS)
        cells[token] = np.where(is_free, -np.add.outer(own[0], own[-1]).ravel(), WORST).argmin()
        held[cells[token]] += 1
    return cells


def _codes_in(cells: Array, blocks: int) -> Array:
    codes = np.zeros((len(cells), blocks), np.int8)
    codes[:, 0], codes[:, -1] = np.divmod(cells, ROOTS)
    return codes
