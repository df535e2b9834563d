"""How settings override others, where a nested one may be spelled `a: {b: 1}` or `a.b: 1`."""

from collections.abc import Collection, Mapping

from keepgate.sheet.source import Item
from keepgate.sheet.typed import SWITCHES


def merged(shared: Item, own: Item, nested: Collection[str] = ()) -> Item:
    """The shared settings with these overrides.

    `a.b` sets b inside a, if a is a mapping among the shared settings or is one of `nested`.
    """
    entries = dict(shared.entries)
    for key, item in sorted(own.entries.items(), key=lambda entry: entry[0].count(".")):
        outer, _, inner = key.partition(".")
        is_nested = outer in nested or (outer in entries and isinstance(entries[outer].value, dict))
        if inner and is_nested and key not in entries:
            key, item = outer, Item({inner: item}, item.line, item.path)
        both_map = key in entries and entries[key].entries and isinstance(item.value, dict)
        entries[key] = merged(entries[key], item) if both_map else item
    return Item(entries, own.line, own.path)


def by_dotted_key(settings: Item, above: str = "") -> dict[str, Item]:
    """Every setting, and every part of one, however it was spelled."""
    found = {}
    for key, item in settings.entries.items():
        found[above + key] = item
        found |= by_dotted_key(item, f"{above}{key}.")
    return found


def replaced_whole(own: Mapping[str, Item], shared: Mapping[str, Item] | None) -> tuple[str, ...]:
    """The prefix, such as `guard.`, of each nested setting that `own` leaves with no parts to set.

    Both are `by_dotted_key`. `shared` is None for a built-in trainer, where `true` keeps the parts.
    """
    plain = {key: item for key, item in own.items() if not isinstance(item.value, dict)}
    if shared is None:
        return tuple(f"{key}." for key, item in plain.items() if not SWITCHES.get(item.text.lower()))
    return tuple(f"{key}." for key in plain if key in shared and isinstance(shared[key].value, dict))
