"""Text, times and money as the command line and the dashboard both show them."""

import json
from decimal import Decimal
from typing import Any


def written(value: Any) -> str:
    """A value much as a sheet would have it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {written(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(written, value)) + "]"
    return value if isinstance(value, str) else json.dumps(value)


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def dollars(amount: Decimal | str, under: str = "under ") -> str:
    """To the cent, but for a cost so small that it would then look free."""
    usd = Decimal(amount)
    return f"{under}$0.01" if 0 < usd < Decimal("0.005") else f"${usd:,.2f}"


# A board's lists, each with its title and what to bear in mind.
BOARD_GROUPS = {
    "arms": (
        "Scored by Keepgate",
        "The best of many tries on one panel is flattered by luck.",
    ),
    "self_reported": ("Self-reported", "These trainers worked out their own scores."),
    "rehearsals": ("Rehearsals", "These ran on the host, and are not results."),
}
