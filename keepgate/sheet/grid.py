"""`grid`: each arm once for every combination of some settings' values."""

import itertools
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

from keepgate.canonical import decimal_text
from keepgate.numbers import NumberTooLong, read_number
from keepgate.sheet.limits import MAX_NAME, MAX_RUNS
from keepgate.sheet.overrides import by_dotted_key, replaced_whole
from keepgate.sheet.source import Item, Source


@dataclass
class Grid:
    points: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each arm, the place of its value in each of the grid's lists."""
    copies: dict[str, list[str]] = field(default_factory=dict)
    """The arms that each arm of the file became, if the grid varied it."""

    def arms(self, name: str) -> list[str]:
        """The arms that a name in `controls`, or in a bar's `arms`, stands for."""
        return self.copies.get(name, [name])

    def names(self, source: Source) -> dict[str, Item]:
        """Every name that stands for an arm in a rule, with that arm's entry."""
        arms = source.at("arms").entries
        return arms | {name: arms[copies[0]] for name, copies in self.copies.items() if name}

    def peers(self, arms: Iterable[str], name: str) -> dict[str, str | None]:
        """For each of these arms, the copy of `name` with the same values; None if they leave a choice."""
        varied = list(self.points[self.copies[name][0]])
        by_point = {tuple(map(self.points[copy].get, varied)): copy for copy in self.copies[name]}
        return {arm: by_point.get(tuple(map(self.points[arm].get, varied))) for arm in arms}


def expanded(source: Source) -> tuple[Source, Grid]:
    """The sheet with its arms written out. An arm that sets one of the grid's settings keeps its value."""
    axes = {key: item.elements for key, item in source.at("grid").entries.items() if item.elements}
    grid, arms = Grid(), dict[str, Item]()
    if not axes:
        return source, grid
    spelled = {key: [_spelled(item, place) for place, item in enumerate(axes[key])] for key in axes}
    widths = {key: 2 + len(key) + max(map(len, spelled[key])) for key in axes}
    shared = by_dotted_key(source.at("config")) if source.at("trainer").entries else None
    for name, arm in (source.at("arms").entries or {"": source.at("arms")}).items():
        own = by_dotted_key(arm)
        replaced = replaced_whole(own, shared)
        varied = [key for key in axes if key not in own and not key.startswith(replaced)]
        if len(arms) + math.prod(len(axes[key]) for key in varied) > MAX_RUNS:
            message = f"this makes more than {MAX_RUNS:,} arms"
            source.complain(source.at("grid"), message, "split the sheet into several")
            source.raise_problems()
        for places in itertools.product(*(range(len(axes[key])) for key in varied)):
            point = dict(zip(varied, places, strict=True))
            copy = _name(name, spelled, widths, point)
            if copy in arms:
                source.complain(source.at("grid"), f"two arms would be called {copy}", "list each value once")
            settings = arm.entries | {key: axes[key][place] for key, place in point.items()}
            is_mapping = arm.blank or isinstance(arm.value, dict)
            arms[copy] = Item(settings, arm.line, arm.path) if is_mapping else arm
            grid.points[copy] = point
            if varied:
                grid.copies.setdefault(name, []).append(copy)
    for name in sorted(arms.keys() & grid.copies.keys()):
        source.complain(source.at("arms", name), "the grid gives this name to another arm", "rename the arm")
    written_out = source.root.entries | {"arms": Item(arms, source.at("arms").line, ("arms",))}
    return Source(source.file, Item(written_out, 1, ()), source.problems), grid


def _spelled(value: Item, place: int) -> str:
    """A value as part of an arm's name: one spelling for each number, and a list or mapping by its place."""
    text = value.text or str(place + 1)
    with suppress(NumberTooLong):
        if (number := read_number(text)) is not None:
            text = decimal_text(Decimal(number)).replace("-", "neg_")
    return text


def _name(arm: str, spelled: dict[str, list[str]], widths: dict[str, int], point: dict[str, int]) -> str:
    """Such as `A_kept_cells_12`. Values that would make too long a name are numbered from 1."""
    if not point:
        return arm
    parts = [f"{key}_{spelled[key][point[key]]}" for key in sorted(point)]
    if len(arm) + sum(map(widths.__getitem__, point)) > MAX_NAME:
        arm, parts = arm or "arm", [str(point[key] + 1) for key in sorted(point)]
    return re.sub(r"\W", "_", "_".join(filter(None, (arm, *parts))))
