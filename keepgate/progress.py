"""How slow work says how far it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Is told the stage, and how much of it is done out of how much (0 if that is unknown)."""


def unwatched(stage: str, done: int, total: int) -> None:
    """For a caller that shows none."""
