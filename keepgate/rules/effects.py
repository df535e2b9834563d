"""Each judged arm against each control on the main metric, whatever the bars say."""

from collections.abc import Iterator
from functools import cache
from typing import Literal

from keepgate.numbers import signed_with_interval
from keepgate.rules.differences import figures
from keepgate.rules.evaluate import Unknown
from keepgate.rules.reasons import Basis
from keepgate.rules.trial import Trial
from keepgate.sheet.beats import tests_in
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import ON_SLICE
from keepgate.sheet.reads import Read
from keepgate.structs import Struct, as_json

# So that the effects grow with the arms, and not with their square.
MOST_CONTROLS = 16


class Effect(Struct):
    """The arm's score less the control's, averaged over seeds. With one seed there is no interval."""

    arm: str
    against: str
    metric: str
    basis: Basis
    estimate: int | float
    low: int | float | None
    high: int | float | None
    better: Literal["higher", "lower"] | None
    unit: Literal["document", "seed"]
    """`document` if the interval counts the choice of documents or groups, as well as the seeds."""

    @property
    def counts(self) -> str:
        return "seeds and documents" if self.unit == "document" else "seeds only"

    @property
    def words(self) -> str:
        return signed_with_interval(as_json(self))


def effects_of(trial: Trial, basis: Basis) -> Iterator[Effect]:
    """On the slice where both sides were scored on it, and else on the panel."""
    sheet = trial.sheet
    for arm, control in _pairs(sheet):
        theirs, where = Read("name", control, sheet.names.main(control)), basis
        if (metric := sheet.facts(arm).metrics.get(theirs.metric)) is None:
            continue
        found = None if basis == "panel" else trial.differences("fresh").of(arm, theirs)
        if found is None or isinstance(found, Unknown):
            found, where = trial.differences("bars").of(arm, theirs), "panel"
        if not isinstance(found, Unknown):
            yield Effect(
                arm=arm,
                against=control,
                metric=theirs.metric,
                basis=where,
                better=metric.better,
                unit="seed" if found.lack else "document",
                **figures(found.estimate, found.interval),
            )


def _pairs(sheet: Sheet) -> Iterator[tuple[str, str]]:
    """The controls that an arm's rules read come first. Of a grid's copies of one, it has only its own."""
    controls = set(sheet.controls)

    @cache
    def common(matched: tuple[str, ...]) -> list[str]:
        copies = {peers.get(name) for peers in sheet.peers.values() for name in matched}
        return [name for name in sheet.controls if name not in copies][:MOST_CONTROLS]

    for arm in sheet.judged_arms:
        peers = sheet.peers.get(arm, {})
        read = {sheet.other(arm, one.owner) for one in sheet.reads(arm, "bars", *ON_SLICE)} & controls
        tested = {sheet.other(arm, test.owner) for test in tests_in(sheet, arm, "bars", "fresh").nodes}
        own = sorted(controls.intersection(peers.values()))
        in_order = dict.fromkeys([*sorted((read | tested) - {arm}), *own, *common(tuple(peers))])
        for control in list(in_order)[:MOST_CONTROLS]:
            yield arm, control
