"""Each arm's trainer and whole config, from the shared settings and its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import from_json

from keepgate.canonical import canonical_json
from keepgate.sheet.document import Code, Command
from keepgate.sheet.limits import MAX_SETTINGS_SIZE
from keepgate.sheet.overrides import by_dotted_key, merged, replaced_whole
from keepgate.sheet.source import Item, Source
from keepgate.sheet.typed import typed, untyped, validated
from keepgate.wording import brief, nearest
from keepgate_kernels.settings import MAX_BATCHES, EarlierArm, TrainerConfig
from keepgate_kernels.trainers import TRAINERS

COMMAND_FORM = "{command: NAME, digest: SHA256, metrics: [NAME, …]}"
CODE_FORM = "{code: FOLDER, train: COMMAND, predict: COMMAND}"
LAB_CODE = "lab_code"
"""The name that a lab's own code has as a trainer."""


class Setup(NamedTuple):
    trainer: str
    config: dict[str, Any]


def known_trainer(source: Source, item: Item) -> str | None:
    name = item.text
    if name in TRAINERS:
        return name
    others = f"a lab's code is written {CODE_FORM}, and a registered command {COMMAND_FORM}"
    suggestion = f"{nearest(name, TRAINERS)} ({others})"
    source.complain(item, "this is not a built-in trainer", suggestion)
    return None


def name_of(trainer: str | Command | Code) -> str:
    return trainer if isinstance(trainer, str) else LAB_CODE if isinstance(trainer, Code) else trainer.command


def read_arms(source: Source, trainer: str | Command | Code) -> dict[str, Setup]:
    """The arms whose trainer is known. One whose settings were refused has an empty config."""
    shared, arms = source.at("config"), source.at("arms").entries
    if shared.size * len(arms) > MAX_SETTINGS_SIZE:
        source.complain(shared, "this is too large to give to so many arms", "use fewer settings or arms")
        return {}
    for arm in arms.values():
        if not (arm.blank or isinstance(arm.value, dict)):
            source.complain(arm, "expected a mapping of settings", "write {} for an arm with no overrides")
    nested = None if isinstance(trainer, str) else by_dotted_key(shared)
    for own in (*arms.values(), *([shared] if nested is None else [])):
        _refuse_lost_parts(source, by_dotted_key(own), nested)
    if not isinstance(trainer, str):
        return {
            name: Setup(name_of(trainer), _command_config(source, merged(shared, arm)))
            for name, arm in arms.items()
        }

    chosen = {
        name: known_trainer(source, named) if (named := arm.child("trainer")) else trainer
        for name, arm in arms.items()
    }
    taken = {key for name in set(chosen.values()) if name for key in TRAINERS[name].config.model_fields}
    setups, configs = {}, {}
    for name, arm_trainer in chosen.items():
        if arm_trainer:
            schema = TRAINERS[arm_trainer].config
            # In a sheet with two trainers, a shared setting goes to the arms whose trainer has it.
            others = taken - schema.model_fields.keys()
            mine = {key: item for key, item in shared.entries.items() if key.partition(".")[0] not in others}
            own_settings = {key: item for key, item in arms[name].entries.items() if key != "trainer"}
            own = Item(own_settings, arms[name].line, arms[name].path)
            item = merged(
                merged(Item({}, 0, ()), Item(mine, 0, ()), schema.model_fields), own, schema.model_fields
            )
            config, _ = validated(source, item, schema, typed(source, item, schema))
            setups[name] = Setup(arm_trainer, plain(config) if config else {})
            if config:
                configs[name] = config
    if len(configs) == len(arms):
        _refuse_ignored(source, configs)
    return setups


def _refuse_lost_parts(source: Source, own: Mapping[str, Item], shared: Mapping[str, Item] | None) -> None:
    replaced = replaced_whole(own, shared)
    for key, item in own.items():
        if key.startswith(replaced):
            outer = brief(next(filter(key.startswith, replaced))[:-1])
            message = f"this sets a part of `{outer}`, which is also switched off or replaced whole"
            source.complain(item, message, f"set `{outer}` in an arm of its own")


def _refuse_ignored(source: Source, configs: Mapping[str, TrainerConfig]) -> None:
    """An arm would be judged on a setting that it never tried. A shared one need serve only one arm."""
    ignored = {arm: config.ignored() for arm, config in configs.items()}
    owners = {arm: source.at("arms", arm).entries for arm in configs}
    in_use = {
        key
        for arm, config in configs.items()
        for key in config.ONLY_WITH
        if key not in ignored[arm] and key not in owners[arm]
    }
    for arm, keys in ignored.items():
        for key in keys:
            if key in owners[arm] or key not in in_use:
                other, values = configs[arm].ONLY_WITH[key]
                message = f"this does nothing unless `{other}` is {' or '.join(values)}"
                item = owners[arm].get(key) or source.at("config", key)
                source.complain(item, message, f"remove it, or change `{other}`")


def plain(config: BaseModel) -> dict[str, Any]:
    """A config as it is stored: lists for tuples, and one spelling for each decimal."""
    settings: dict[str, Any] = from_json(canonical_json(config.model_dump()))
    return settings


def factored(trainer: str, setups: Mapping[str, Setup]) -> dict[str, Any]:
    """A sheet's `config` and `arms`, in a form that does not depend on where each setting was written."""
    first, *others = (setup.config for setup in setups.values())
    shared = {
        key: first[key]
        for key in sorted(first)
        if all(key in other and _is_same(other[key], first[key]) for other in others)
    }
    arms = {}
    for name, setup in sorted(setups.items()):
        own = {key: value for key, value in sorted(setup.config.items()) if key not in shared}
        arms[name] = own if setup.trainer == trainer else {"trainer": setup.trainer, **own}
    return {"config": shared, "arms": arms}


def _is_same(one: Any, other: Any) -> bool:
    """Compared as text, because Python takes true for 1."""
    return one is other or canonical_json(one) == canonical_json(other)


def _command_config(source: Source, item: Item) -> dict[str, Any]:
    """It is passed on as it is. Keepgate itself reads only `batches`, and a `start` that names a sheet."""
    config: dict[str, Any] = untyped(source, item)
    if start := item.at("start").child("sheet") and item.at("start"):
        earlier, _ = validated(source, start, EarlierArm, typed(source, start, EarlierArm))
        config["start"] = earlier.model_dump(exclude_none=True) if earlier else None
    if "batches" in config:
        batches = config["batches"]
        if type(batches) not in (int, float) or batches % 1 or not 0 <= batches <= MAX_BATCHES:
            message = "this is the last step, so it must be a whole number"
            source.complain(item.at("batches"), message, "write it like 1000, or leave it out")
            return {"batches": None}
        config["batches"] = int(batches)
    return config
