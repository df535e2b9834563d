"""Text, times and money as the command line and the dashboard both show them."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from keepgate.numbers import UNSIGNED

_NOT_TEXT = re.compile(rf'true|false|null|~|[+-]?{UNSIGNED}|[\[{{"\s].*|.*\s|', re.IGNORECASE | re.DOTALL)
_STORED_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")


def written(value: Any, has_decimals: bool = True) -> str:
    """A value much as a sheet would have it, with quotes round text that would pass for something else.

    Keepgate stores its own decimals as text. A command's or a lab's code's settings have none.
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_part(one, has_decimals)}" for key, one in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_part(one, has_decimals) for one in value) + "]"
    is_plain = isinstance(value, str) and (
        not _NOT_TEXT.fullmatch(value) or (has_decimals and _STORED_DECIMAL.fullmatch(value))
    )
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _part(value: Any, has_decimals: bool) -> str:
    has_comma = isinstance(value, str) and "," in value
    return json.dumps(value, ensure_ascii=False) if has_comma else written(value, has_decimals)


def unquoted(value: Any) -> str:
    """For places where text must stay as it is."""
    return value if isinstance(value, str) else written(value)


def sound_effects(judgement: Mapping[str, Any], arm: str | None = None) -> list[dict[str, Any]]:
    """Of one arm or of all, less those against a control whose numbers cannot be trusted."""
    effects = (judgement["arms"].get(arm, {}) if arm else judgement).get("effects", ())
    return [effect for effect in effects if effect["against"] not in judgement.get("faulty_controls", ())]


def order_words(better: str | None) -> str:
    """How one of a board's lists is ranked."""
    return f"{better} is better" if better else "highest first, as no direction is declared"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def dollars(amount: Decimal | str, under: str = "under ") -> str:
    """To the cent, but for a cost so small that it would then look free."""
    usd = Decimal(amount)
    return f"{under}$0.01" if 0 < usd < Decimal("0.005") else f"${usd:,.2f}"


FAULTY_CONTROL = "had a fault, failed a check or has an impossible score, so no effect against it is shown"

# A board's lists, each with its title and what to bear in mind.
BOARD_GROUPS = {
    "arms": (
        "Scored by Keepgate",
        "The best of many tries on one panel is flattered by luck.",
    ),
    "self_reported": ("Self-reported", "These trainers worked out their own scores."),
    "rehearsals": ("Rehearsals", "These ran on the host, and are not results."),
}
