"""Each arm's settings as text that can be searched, and that sorts numbers by their value."""

import json
import re
import struct
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, delete, insert, select

from keepgate.canonical import decimal_text
from keepgate.numbers import NumberTooLong, read_number
from keepgate.sheet.model import Sheet
from keepgate_service.context import Db
from keepgate_service.models import ArmSetting

# A longer one is a document, not something that anyone filters by, and PostgreSQL could not index it.
LONGEST_SETTING = 256
_SIGN = 2**63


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


def values_of(db: Db, key: str, sheets: Collection[str]) -> dict[tuple[str, str], list[str]]:
    """What a setting is, by sheet and arm."""
    found = defaultdict(list)
    rows = select(ArmSetting).where(ArmSetting.sheet.in_(sheets), has_key(ArmSetting, key))
    for row in db.scalars(rows.order_by(ArmSetting.setting)):
        found[row.sheet, row.arm].append(re.sub(r"^\t\w+ ", "", row.setting.partition("=")[2]))
    return found


def index_settings(db: Db, definition: Sheet) -> None:
    db.execute(delete(ArmSetting).where(ArmSetting.sheet == definition.name))
    rows = []
    for arm in map(definition.arm, definition.arms):
        written = _settings({**arm.config, "trainer": arm.trainer, "device": definition.device})
        kept = {stored_form(each) for each in written if len(each) <= LONGEST_SETTING and "\0" not in each}
        rows += [{"sheet": definition.name, "arm": arm.name, "setting": setting} for setting in kept]
    db.execute(insert(ArmSetting), rows)


def _settings(value: Any, key: str = "") -> Iterator[str]:
    """Each value as `key=value`. Keys within keys are joined by dots, and a list gives each of its items."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _settings(item, f"{key}.{inner}" if key else inner)
    elif isinstance(value, list):
        for item in value:
            yield from _settings(item, key)
    else:
        yield f"{key}={value if isinstance(value, str) else json.dumps(value)}"
