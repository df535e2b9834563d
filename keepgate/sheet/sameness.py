"""When two sheets are the same experiment, whatever their names, wording, seeds or order."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from keepgate.canonical import canonical_json
from keepgate.numbers import NumberTooLong, read_number
from keepgate.sheet.model import Sheet
from keepgate.sheet.rule_forms import RuleForms
from keepgate.sheet.syntax import Node

Settings = dict[tuple[str, ...], bytes]
"""Each value as JSON, by its path in the config."""


class Training(NamedTuple):
    arm: str
    control: bool
    code: frozenset[str]
    """A built-in trainer's name, which outlasts an upgrade, or else digests that each identify it."""
    settings: Settings


def trainings(sheet: Sheet) -> list[Training]:
    found = []
    for arm in map(sheet.arm, sheet.arms):
        only_with = sheet.facts(arm.name).only_with
        idle = {name for name, (other, values) in only_with.items() if arm.config.get(other) not in values}
        used = {name: value for name, value in arm.config.items() if name not in idle}
        code = arm.trainer if sheet.kind == "built_in" else arm.code_digest
        program = sheet.lab_code.program if sheet.lab_code else None
        found.append(
            Training(arm.name, arm.control, frozenset({code, program or code}), dict(_flattened(used)))
        )
    return found


def _flattened(
    config: Mapping[str, Any], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], bytes]]:
    for key, value in config.items():
        own = _path(*path, key)
        if isinstance(value, dict):
            # A mapping differs from a plain value of the same key, whatever it holds.
            yield own, b"{}"
            yield from _flattened(value, own)
        else:
            yield own, canonical_json(_plain(value)) if isinstance(value, list) else _spelled(value)


@lru_cache(maxsize=1024)
def _path(*keys: str) -> tuple[str, ...]:
    """One object for each path: thousands of sheets then take less memory, and less time to compare."""
    return keys


@lru_cache(maxsize=1024, typed=True)
def _spelled(value: Hashable) -> bytes:
    return canonical_json(_plain(value))


def _plain(value: Any) -> Any:
    """One spelling for 1, 1.0 and "1", which a program may well read alike."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, int | float | str):
        with suppress(NumberTooLong):
            if (number := read_number(str(value))) is not None:
                return Decimal(number)
    return value


class Alike:
    """Finds the arms that train what another does: the same code, agreeing on every setting that both have.

    Nobody can tell whether outside code reads a key, so one that only one side sets makes no difference.
    """

    def __init__(self, ours: Iterable[Training]) -> None:
        self._by_keys: dict[frozenset[tuple[str, ...]], list[Training]] = defaultdict(list)
        common: Set[tuple[tuple[str, ...], bytes]] | None = None
        for training in ours:
            self._by_keys[frozenset(training.settings)].append(training)
            common = training.settings.items() if common is None else common & training.settings.items()
        self._common = sorted(common or ())
        self._by_values: dict[object, dict[tuple[bytes, ...], list[Training]]] = {}

    def to(self, theirs: Training, *, any_code: bool = False) -> list[Training]:
        # This rules out nearly every other arm, at a tenth of the cost.
        for path, value in self._common:
            if theirs.settings.get(path, value) != value:
                return []
        found: list[Training] = []
        for keys, group in self._by_keys.items():
            shared = tuple(sorted(keys.intersection(theirs.settings)))
            if (index := self._by_values.get((keys, shared))) is None:
                index = self._by_values[keys, shared] = defaultdict(list)
                for ours in group:
                    index[tuple(map(ours.settings.__getitem__, shared))].append(ours)
            found += index.get(tuple(map(theirs.settings.__getitem__, shared)), ())
        return [ours for ours in found if any_code or ours.code & theirs.code]


@dataclass(frozen=True)
class Experiment:
    """What a review judges, in a form that no rewording changes."""

    name: str
    seeds: int
    lab: str
    dataset: str
    trainer: str
    trainings: list[Training]
    bars: frozenset[str]

    def trains_as(self, earlier: "Experiment") -> bool:
        """Whether the two share a judged arm. A lab's edit to its code does not make another arm of it."""
        alike = Alike(ours for ours in self.trainings if not ours.control)
        is_edit = (self.lab, self.trainer) == (earlier.lab, earlier.trainer)
        return any(alike.to(theirs, any_code=is_edit) for theirs in earlier.trainings if not theirs.control)

    def is_same_as(self, earlier: "Experiment") -> bool:
        """Given the same data. More bars, or fewer, make no other experiment; amending in more seeds does."""
        has_bars = self.bars >= earlier.bars or self.bars <= earlier.bars
        is_strengthened = self.name == earlier.name and self.seeds > earlier.seeds
        return has_bars and not is_strengthened and self.trains_as(earlier)


def experiment(sheet: Sheet, lab: str) -> Experiment:
    bars: set[Node] = set()
    open_rules = [rule for arm in sheet.judged_arms for rule in sheet.rules("bars", arm).values()]
    while open_rules:
        if (rule := sheet.names.resolved(open_rules.pop())) not in bars:
            bars.add(rule)
            open_rules += rule.args if rule.op == "and" else ()
    forms = frozenset(map(RuleForms(sheet).digest, (rule for rule in bars if rule.op != "and")))
    return Experiment(
        sheet.name, sheet.seed_count, lab, sheet.dataset_digest, sheet.trainer, trainings(sheet), forms
    )
