"""An `Outlook` in words. It is read as JSON, so that `sheet stage` need not load the sheet's format."""

from collections.abc import Mapping
from typing import Any

from keepgate.numbers import spelled


def outlook_lines(outlook: Mapping[str, Any]) -> list[str]:
    lines = [f"A KEEP {'can' if outlook['can_be_confirmed'] else 'cannot'} be confirmed."]
    lines += [f"Provisional, as {caveat['message']}; {caveat['remedy']}." for caveat in outlook["caveats"]]
    lines += map(_could_detect, outlook["detectable"])
    if outlook["slices_left"] is not None:
        lines.append(f"Fresh slices left: {outlook['slices_left']}.")
    return lines


def _could_detect(detectable: Mapping[str, Any]) -> str:
    least = f"{spelled(detectable['seed_deviations'])} standard deviations between seeds"
    if detectable["effect"]:
        least = f"{spelled(detectable['effect'])} in {detectable['metric']} or {least}, whichever is more"
    return f"{detectable['test']} could detect about {least}."
