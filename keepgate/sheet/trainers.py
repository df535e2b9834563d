"""What staging pins of a sheet's trainers: their code's digests and their facts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from pydantic_core import to_json

from keepgate.sheet.arms import Setup
from keepgate.sheet.datasets import TEXT
from keepgate.sheet.document import Code, Command
from keepgate.sheet.facts import DatasetTerms, MetricFacts, TrainerFacts
from keepgate.sheet.source import Source
from keepgate.sheet.syntax import LOGIC
from keepgate_kernels.trainers import TRAINERS


def code_digest(trainer: str | Command | Code) -> str:
    """A lab's code has one only when its folder is pinned."""
    if isinstance(trainer, str):
        return TRAINERS[trainer].code_digest
    return trainer.digest if isinstance(trainer, Command) else ""


def trainer_facts(
    source: Source, own: Command | Code | None, setups: Mapping[str, Setup], terms: DatasetTerms
) -> tuple[dict[str, TrainerFacts], dict[str, TrainerFacts]]:
    """By trainer, what holds for all its arms; and by arm, since a setting may add a metric."""
    configs = defaultdict(list)
    for setup in setups.values():
        configs[setup.trainer].append(setup.config)
    if own:
        facts = _declared_facts(source, own, terms)
        return dict.fromkeys(configs, facts), dict.fromkeys(setups, facts)
    by_trainer = {name: _read_facts(to_json(_built_in(name, configs[name]))) for name in sorted(configs)}
    by_arm: dict[str, TrainerFacts] = {}
    for declared, arms in groupby(setups, lambda arm: _built_in(setups[arm].trainer, [setups[arm].config])):
        by_arm |= dict.fromkeys(arms, _read_facts(to_json(declared)))
    return by_trainer, by_arm


def _built_in(name: str, configs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    trainer = TRAINERS[name]
    return {**trainer.facts_for(configs), "kind": "built_in", "only_with": trainer.config.ONLY_WITH}


# Arms with the same facts share one object, so that their rules are checked once.
_read_facts = lru_cache(maxsize=64)(TrainerFacts.model_validate_json)


def _declared_facts(source: Source, trainer: Command | Code, terms: DatasetTerms) -> TrainerFacts:
    given = trainer.metrics if isinstance(trainer.metrics, dict) else dict.fromkeys(trainer.metrics or ())
    if taken := {"noise", *LOGIC}.intersection(given):
        message = f"`{min(taken)}` already has a meaning in rules"
        source.complain(source.at("trainer", "metrics"), message, "rename the metric")
    declared = {name: MetricFacts(**one.model_dump()) if one else None for name, one in given.items()}
    if terms.subsets is None and isinstance(trainer, Command):
        terms = _with_certain_ranges(terms, [item.text for item in source.at("controls").elements])
    return terms.facts_for("command" if isinstance(trainer, Command) else "lab_code", declared)


def _with_certain_ranges(terms: DatasetTerms, controls: Sequence[str]) -> DatasetTerms:
    """With no dataset at hand, a table's range binds a command only if a control is a table's baseline."""
    bound = set(TEXT.metrics).union(*(terms.baselines.get(name, ()) for name in controls))
    unbound = {name: one.model_copy(update={"min": None, "max": None}) for name, one in terms.metrics.items()}
    return terms.model_copy(update={"metrics": unbound | {name: terms.metrics[name] for name in bound}})
