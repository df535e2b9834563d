"""How well a column must match other rows' labels, for that to be no chance."""

from ..arrays import Array

FEWEST_CHANGES = 20
# A lag is wrong where one series ends and another begins. Among many values, fewer matches are proof.
MATCHES, MATCHES_AMONG_MANY, MANY_VALUES = 0.9, 0.6, 20


def is_proof(share: float, matched: Array) -> bool:
    """Given the share of its cells that match, and the labels that they do."""
    return bool(share >= MATCHES or (share >= MATCHES_AMONG_MANY and len(set(matched)) >= MANY_VALUES))
