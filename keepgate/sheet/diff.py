"""What changed between two revisions, in the sheet's own keys."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from keepgate.canonical import canonical_json
from keepgate.display import unquoted, written
from keepgate.sheet.facts import Frozen
from keepgate.sheet.model import Sheet
from keepgate.sheet.parts import SeedsFrom
from keepgate.wording import printable

# The dataset's digest shows a change of terms, and the format is no part of the experiment.
_DERIVED = ("terms", "staged_in_format_1")
_SHOWN_AS = {"trainers": "declared", "earlier": "controls"}


class Change(Frozen):
    key: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before is None:
            return printable(f"+ {self.key}: {self.after}")
        if self.after is None:
            return printable(f"- {self.key}: {self.before}")
        return printable(f"~ {self.key}: {self.before} → {self.after}")


def diff_sheets(old: Sheet, new: Sheet) -> list[Change]:
    before, after = _outline(old), _outline(new)
    changes: list[Change] = []
    for key in Sheet.model_fields:
        if key in _DERIVED:
            continue
        if key == "config":
            changes += _setting_changes(old, new)
        elif key != "arms":
            changes += _changes(_SHOWN_AS.get(key, key), before[key], after[key])
    return changes


def _outline(sheet: Sheet) -> dict[str, Any]:
    outline: dict[str, Any] = json.loads(canonical_json(sheet.model_dump()))
    # A built-in trainer's facts change only with its code's digest.
    declared = (
        {} if sheet.kind == "built_in" else sheet.trainers[sheet.trainer].model_dump(exclude_defaults=True)
    )
    outline["trainers"] = json.loads(
        canonical_json({key: declared[key] for key in declared.keys() - {"kind"}})
    )
    outline["earlier"] = {name: f"arm {one.arm} of {one.sheet}" for name, one in sheet.earlier.items()}
    if isinstance(sheet.seeds, SeedsFrom):
        outline["seeds"] = {"from": sheet.seeds.sheet, "count": sheet.seeds.count}
    outline["after"] = sheet.after and sheet.after.model_dump(exclude_none=True)
    outline["outcomes"] = [{key: part for key, part in one.items() if part} for one in outline["outcomes"]]
    judged = sheet.judged_arms
    for name, bar in outline["bars"].items():
        outline["bars"][name] = bar["rule"] if bar["arms"] == judged else written(bar)
    return outline


def _changes(key: str, before: Any, after: Any, show: Callable[[Any], str] = unquoted) -> Iterator[Change]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in sorted(before.keys() | after.keys()):
            yield from _changes(f"{key}.{name}", before.get(name, ...), after.get(name, ...), show)
        return
    texts = [None if value is ... else show(value) for value in (before, after)]
    if texts[0] == texts[1] and json.dumps(before) != json.dumps(after):
        texts = [json.dumps(value, ensure_ascii=False) for value in (before, after)]
    if texts[0] != texts[1]:
        yield Change(key=key, before=texts[0], after=texts[1])


def _setting_changes(old: Sheet, new: Sheet) -> Iterator[Change]:
    """Each arm's whole settings are compared, so a setting that only moved into `config` is no change."""
    show = partial(written, has_decimals="built_in" in (old.kind, new.kind))
    kept = [name for name in new.arms if name in old.arms]
    arms_by_change = defaultdict(list)
    for name in kept:
        for change in _changes("", {**old.config, **old.arms[name]}, {**new.config, **new.arms[name]}, show):
            arms_by_change[change].append(name)
    for change, arms in arms_by_change.items():
        for owner in ["config"] if len(arms) == len(kept) else [f"arms.{name}" for name in arms]:
            yield change.model_copy(update={"key": owner + change.key})
    if not kept:
        yield from _changes("config", old.config, new.config, show)
    for name in sorted(old.arms.keys() ^ new.arms.keys()):
        yield from _changes(f"arms.{name}", old.arms.get(name, ...), new.arms.get(name, ...), show)
