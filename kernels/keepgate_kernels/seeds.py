"""Seeded draws. No library's random stream is used, so a seed means the same everywhere."""

import numpy as np

from keepgate_kernels.source import Array


def draws(count: int, seed: int, stream: int) -> Array:
    """SplitMix64 outputs, all different, from a state set by the seed and the stream."""
    state = _mix(_mix(np.array([seed], np.uint64)) + np.uint64(stream))
    return _mix(state + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))


def _mix(z: Array) -> Array:
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ z >> 31)
