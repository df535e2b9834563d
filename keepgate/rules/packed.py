"""A run's checkpoints in little memory, as a verdict may need hundreds of thousands of them at once."""

import pickle
from collections.abc import Iterator, Mapping

from keepgate.rules.results import Scores

FEW_CHECKPOINTS = 8


def packed(checkpoints: Mapping[int, Scores]) -> Mapping[int, Scores]:
    """A few are not worth the time that packing takes."""
    return checkpoints if len(checkpoints) <= FEW_CHECKPOINTS else _Packed(checkpoints)


class _Packed(Mapping[int, Scores]):
    """Each is kept as bytes, less the names of its metrics. That also spares the garbage collector."""

    def __init__(self, checkpoints: Mapping[int, Scores]) -> None:
        numbers: dict[tuple[str, ...], int] = {}
        self._packed = {}
        for step, scores in checkpoints.items():
            names = numbers.setdefault(tuple(scores.metrics), len(numbers))
            self._packed[step] = pickle.dumps(
                (names, [*scores.metrics.values()], scores.by_row, scores.pairings)
            )
        self._names = list(numbers)

    def __getitem__(self, step: int) -> Scores:
        names, values, by_row, pairings = pickle.loads(self._packed[step])
        return Scores(dict(zip(self._names[names], values, strict=True)), by_row, pairings)

    def __contains__(self, step: object) -> bool:
        return step in self._packed

    def __iter__(self) -> Iterator[int]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)
