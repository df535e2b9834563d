"""A sheet laid against its results: what each of its rules comes to."""

from functools import partial

from keepgate.rules.differences import Differences
from keepgate.rules.endings import Endings
from keepgate.rules.evaluate import Evaluator, Value
from keepgate.rules.results import Results
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import ON_SLICE, RuleGroup
from keepgate.sheet.syntax import Node
from keepgate.structs import Struct


class Ruling(Struct, gc=False):
    """One named rule on one seed."""

    name: str
    rule: Node
    seed: int
    value: Value


class Trial:
    def __init__(self, sheet: Sheet, results: Results, *, count_every_seed: bool = False) -> None:
        self.sheet = sheet
        self.results = results
        self.endings = Endings(sheet, results)
        self.seeds = self.endings.seeds
        self.is_format_1 = results.format == 1
        """Format 1 knew no ranges, and took any two seeds with different model files as two."""
        counted = None if count_every_seed or self.is_format_1 else self.endings.to_average
        self._differences, self._evaluators = {}, {}
        for on_slice, pairings in ((False, results.pairings), (True, results.fresh_pairings)):
            lookup = partial(self.endings.scores, on_slice)
            found = self._differences[on_slice] = Differences(sheet, counted, lookup, pairings)
            self._evaluators[on_slice] = Evaluator(
                sheet.names, self.seeds, lookup, pairings, counted, found.beats
            )
        self._rulings: dict[tuple[RuleGroup, str], list[Ruling]] = {}

    def evaluator(self, section: RuleGroup) -> Evaluator:
        return self._evaluators[section in ON_SLICE]

    def differences(self, section: RuleGroup) -> Differences:
        return self._differences[section in ON_SLICE]

    def rulings(self, section: RuleGroup, arm: str) -> list[Ruling]:
        if not (rules := self.sheet.rules(section, arm)):
            return []
        if (section, arm) not in self._rulings:
            values = self.evaluator(section).values
            self._rulings[section, arm] = [
                Ruling(name, rule, seed, value)
                for name, rule in rules.items()
                for seed, value in zip(self.seeds, values(rule, arm), strict=True)
            ]
        return self._rulings[section, arm]
