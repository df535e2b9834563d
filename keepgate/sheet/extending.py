"""`extends`: an earlier sheet's keys, with some changed."""

from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from keepgate.sheet.overrides import merged
from keepgate.sheet.parts import SECTIONS
from keepgate.sheet.problems import SheetError
from keepgate.sheet.reading import SHEET_SUFFIXES, read_head
from keepgate.sheet.source import Item, Source, read_source
from keepgate.wording import brief

FindWritten = Callable[[str], str | bytes | None]
"""Gives the text of the sheet of this name, if there is one."""

_MOST_SHEETS = 32
_BY_NAME = ("let", *SECTIONS, "cost", "decides")


def extended(source: Source, find: FindWritten, advice: str, later: tuple[str, ...] = ()) -> Source:
    """The sheet with all its keys written out. `advice` says what to do if the earlier one is not found."""
    link = source.at("extends")
    if link.blank:
        return source
    name, later = link.text, (*later, source.at("name").text)
    if name in later or len(later) > _MOST_SHEETS:
        source.complain(
            link, "this sheet would extend itself", "give it its own `name`, and extend an earlier one"
        )
    elif not name or (text := find(name)) is None:
        source.complain(link, f"there is no sheet called {brief(name)}", advice)
    elif source.at("parent").text not in ("", name):
        source.complain(source.at("parent"), "the sheet that it extends is its parent", "remove this")
    else:
        base = extended(read_source(text, name), find, advice, later)
        base.raise_problems()
        return Source(source.file, _changed(_on_line(base.root, link.line), source.root), source.problems)
    raise SheetError(source.problems)


def _changed(base: Item, own: Item) -> Item:
    """Settings and named rules change one by one, and any other key as a whole. A blank removes."""
    keys = {key: item for key, item in base.entries.items() if key != "name"}
    for key, item in own.entries.items():
        if key == "config" and isinstance(item.value, dict):
            item = merged(_inherited_config(base), item)
        elif key in _BY_NAME and isinstance(item.value, dict):
            both = base.at(key).entries | item.entries
            item = Item({name: part for name, part in both.items() if not part.blank}, item.line, item.path)
        keys[key] = item
    keys["parent"] = keys.pop("extends")
    return Item({key: item for key, item in keys.items() if not item.blank}, 1, ())


def _inherited_config(base: Item) -> Item:
    """A built-in trainer's dotted keys go inside their settings, so that any spelling overrides them."""
    config = base.at("config")
    if base.at("trainer").entries:
        return config
    return merged(Item({}, 0, ()), config, {key.partition(".")[0] for key in config.entries})


def _on_line(item: Item, line: int) -> Item:
    """Complaints about an inherited key point at `extends`."""
    value = item.value
    if isinstance(value, dict):
        value = {key: _on_line(inner, line) for key, inner in value.items()}
    elif isinstance(value, list):
        value = [_on_line(inner, line) for inner in value]
    return Item(value, line, item.path, item.quoted)


def as_yaml(root: Item) -> str:
    """Text that reads back as the same sheet."""
    events = (yaml.StreamStartEvent(), yaml.DocumentStartEvent(), *_events(root))
    text: str = yaml.emit(
        (*events, yaml.DocumentEndEvent(), yaml.StreamEndEvent()), allow_unicode=True, width=2**30
    )
    return text


def _events(item: Item) -> Iterator[yaml.Event]:
    if isinstance(item.value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key, inner in item.value.items():
            yield yaml.ScalarEvent(None, None, (True, True), key)
            yield from _events(inner)
        yield yaml.MappingEndEvent()
    elif isinstance(item.value, list):
        yield yaml.SequenceStartEvent(None, None, True)
        for inner in item.value:
            yield from _events(inner)
        yield yaml.SequenceEndEvent()
    else:
        yield yaml.ScalarEvent(None, None, (True, True), item.value, style='"' if item.quoted else None)


def beside(file: str) -> FindWritten:
    """Finds a sheet by its `name` among the files in this one's folder."""

    def find(name: str) -> bytes | None:
        paths = (path for path in Path(file).parent.glob("*") if path.suffix in SHEET_SUFFIXES)
        for path in sorted(paths, key=lambda path: (path.stem != name, path)):
            try:
                text = read_head(path)
                if read_source(text, str(path)).at("name").text == name:
                    return text
            except (OSError, SheetError):
                continue
        return None

    return find
