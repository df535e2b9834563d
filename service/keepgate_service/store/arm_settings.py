"""Each arm's settings as text that can be searched, and that sorts numbers by their value."""

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, bindparam, delete

from keepgate.canonical import decimal_text
from keepgate.numbers import NumberTooLong, read_number
from keepgate.sheet.model import Sheet
from keepgate_service.context import Db
from keepgate_service.models import ArmSetting

# A longer one is a document, not something that anyone filters by, and PostgreSQL could not index it.
LONGEST_SETTING = 256
_SIGN = 2**63
_FORGET = delete(ArmSetting).where(ArmSetting.sheet == bindparam("name"))


def stored_form(setting: str) -> str:
    """Of `key=value`. A number has one spelling, led by bits that sort as it does."""
    key, _, value = setting.partition("=")
    with suppress(NumberTooLong):
        if (number := read_number(value)) is not None:
            bits = int.from_bytes(struct.pack(">d", abs(number)))
            return (
                f"{key}=\t{_SIGN - bits if number < 0 else _SIGN + bits:016x} {decimal_text(Decimal(number))}"
            )
    return setting


def has_key(row: type[ArmSetting], key: str) -> ColumnElement[bool]:
    """A range, which the index serves: `>` is the character after `=`."""
    return (row.setting >= f"{key}=") & (row.setting < f"{key}>")


class _Configs(msgspec.Struct):
    config: dict[str, Any]
    arms: dict[str, dict[str, Any]]


_CONFIGS = msgspec.json.Decoder(_Configs)


class ArmSettings(NamedTuple):
    settings: dict[str, Any]
    varied: list[str]


@lru_cache(maxsize=256)
def settings_by_arm(canonical: str) -> Mapping[str, ArmSettings]:
    """A list may need thousands of sheets, so only their configs are read. Change nothing in the result."""
    sheet = _CONFIGS.decode(canonical)
    shared = flattened(sheet.config)
    own = {arm: flattened(config) for arm, config in sheet.arms.items()}
    first = next(iter(own.values()))
    names = sorted({name for config in own.values() for name in config})
    varied = [
        name for name in names if any(each.get(name, ...) != first.get(name, ...) for each in own.values())
    ]
    return {arm: ArmSettings(shared | config, varied) for arm, config in own.items()}


def flattened(config: dict[str, Any], within: str = "") -> dict[str, Any]:
    """Keys within keys are joined by dots."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{within}{key}.")
        else:
            flat[within + key] = value
    return flat


def index_settings(db: Db, definition: Sheet) -> None:
    db.ask(_FORGET, name=definition.name)
    rows = []
    for arm in map(definition.arm, definition.arms):
        written = _settings({"trainer": arm.trainer, "device": definition.device, **arm.config})
        kept = {stored_form(each) for each in written if len(each) <= LONGEST_SETTING and "\0" not in each}
        rows += [{"sheet": definition.name, "arm": arm.name, "setting": setting} for setting in kept]
    db.insert(ArmSetting, rows)


def _settings(config: dict[str, Any]) -> Iterator[str]:
    """Each value as `key=value`. A list gives each of its items."""
    for key, value in flattened(config).items():
        if isinstance(value, list):
            for item in value:
                yield from _settings({key: item})
        else:
            yield f"{key}={value if isinstance(value, str) else json.dumps(value)}"
