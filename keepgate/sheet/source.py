"""A sheet's file as a tree of untyped text with line numbers. The schema, not YAML, says what a scalar is."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import yaml

from keepgate.numbers import GROUPED, one_or_two
from keepgate.sheet.limits import MAX_NESTING, MAX_PROBLEMS, MAX_SHEET_BYTES
from keepgate.sheet.problems import Problem, SheetError
from keepgate.sheet.reading import NotText, text_of
from keepgate.wording import brief

KeyPath = tuple[str | int, ...]

QUOTE_IT = "put quotes round text that has `: `, ` #` or, inside {…} or […], a comma or a square bracket"
_USUAL_CAUSES = {
    "\t": "indent with spaces, not tabs",
    "\u00a0": "replace the no-break space on this line or the one above with a plain one",
    "```": "remove the Markdown fence round the sheet",
    ": `": "put quotes round a rule that starts with a backtick",
}
# JSON writers escape an emoji as two surrogates, which YAML does not allow.
_ESCAPE = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)

# JSON takes these as text, but YAML as line breaks, which it folds into spaces.
_BREAKS_IN_YAML = str.maketrans({char: ascii(char)[1:-1] for char in "\x85\u2028\u2029"})


@dataclass(slots=True)
class Item:
    value: "str | list[Item] | dict[str, Item]"
    line: int
    path: KeyPath
    quoted: bool = False

    @property
    def blank(self) -> bool:
        return not self.quoted and self.value in ("", "~", "null", "Null", "NULL")

    def child(self, key: str | int) -> "Item | None":
        if isinstance(self.value, dict):
            return self.value.get(str(key))
        if isinstance(self.value, list) and isinstance(key, int) and key < len(self.value):
            return self.value[key]
        return None

    def at(self, *path: str | int) -> "Item":
        """The item at a path below this one; if the file lacks it, a blank on the nearest line."""
        item = self
        for key in path:
            item = item.child(key) or Item("", item.line, (*item.path, key))
        return item

    @property
    def text(self) -> str:
        """A scalar with one spelling of each letter and one space between words."""
        return (
            " ".join(unicodedata.normalize("NFC", self.value).split()) if isinstance(self.value, str) else ""
        )

    @property
    def elements(self) -> "list[Item]":
        return self.value if isinstance(self.value, list) else []

    @property
    def entries(self) -> "dict[str, Item]":
        return self.value if isinstance(self.value, dict) else {}

    @property
    def size(self) -> int:
        if isinstance(self.value, str):
            return 16 + len(self.value)
        if isinstance(self.value, list):
            return 16 + sum(item.size for item in self.value)
        return 16 + sum(len(key) + item.size for key, item in self.value.items())


@dataclass
class Source:
    file: str
    root: Item = field(default_factory=lambda: Item({}, 1, ()))
    problems: dict[Problem, None] = field(default_factory=dict)
    is_json: bool = False

    def at(self, *path: str | int) -> Item:
        return self.root.at(*path)

    def complain(self, item: Item, message: str, suggestion: str) -> None:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{brief(part)}" for part in item.path)
        problem = Problem(file=self.file, line=item.line, key=key[1:], message=message, suggestion=suggestion)
        self.problems[problem] = None
        if len(self.problems) >= MAX_PROBLEMS:
            self.raise_problems()

    def give_up(self, line: int, message: str, suggestion: str) -> NoReturn:
        self.complain(Item("", line, ()), message, suggestion)
        raise SheetError(self.problems)

    def raise_problems(self) -> None:
        if self.problems:
            raise SheetError(self.problems)


def read_source(data: str | bytes, file: str) -> Source:
    source = Source(file)
    if isinstance(data, str):
        data = data[: MAX_SHEET_BYTES + 1].encode(errors="surrogatepass")
    try:
        text = text_of(data, file)
    except NotText as error:
        source.give_up(error.line, error.message, error.suggestion)
    source.is_json = text.lstrip().startswith("{")
    if source.is_json:
        text = _ESCAPE.sub(
            lambda found: found[0] if len(found[0]) == 2 else json.loads(f'"{found[0]}"'), text
        ).translate(_BREAKS_IN_YAML)
    elif "\x85" in text:
        source.give_up(
            text.partition("\x85")[0].count("\n") + 1, "there is a control character here", "remove it"
        )
    try:
        documents = list(_documents(source, yaml.parse(text, yaml.CBaseLoader)))
    except yaml.MarkedYAMLError as error:
        _give_up_on(source, text, error)
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        source.give_up(line, "there is a control character here", "remove it")
    if len(documents) > 1:
        source.give_up(documents[1].line, "a second document starts here", "keep one sheet in a file")
    if not documents or not documents[0].entries:
        source.give_up(1, "a sheet is a mapping of keys to values", "`keepgate sheet new` writes one to edit")
    source.root = documents[0]
    return source


def _give_up_on(source: Source, text: str, error: yaml.MarkedYAMLError) -> NoReturn:
    marks: list[Any] = [error.problem_mark, error.context_mark]
    number = marks[0].line
    began = f" {error.context} from line {marks[1].line + 1}" if marks[1] else ""
    near = "".join(text.splitlines()[max(0, number - 1) : number + 1])
    hints = (hint for sign, hint in _USUAL_CAUSES.items() if sign in near)
    suggestion = next(hints, f"check the indentation, and {QUOTE_IT}")
    source.give_up(number + 1, f"this is not valid YAML: {error.problem}{began}", suggestion)


def _documents(source: Source, events: Iterator[Any]) -> Iterator[Item]:
    for event in events:
        if isinstance(event, yaml.NodeEvent) and not (item := _item(source, event, events, ())).blank:
            yield item


def _item(source: Source, event: Any, events: Iterator[Any], path: KeyPath) -> Item:
    item = Item("", event.start_mark.line + 1, path)
    if isinstance(event, yaml.AliasEvent):
        source.give_up(item.line, "YAML aliases are not allowed", "put shared settings in `config` or `let`")
    if len(path) > MAX_NESTING:
        source.give_up(item.line, f"this is nested more than {MAX_NESTING} deep", "flatten it")
    if event.tag:
        source.complain(
            item, "YAML tags are not allowed", "remove the tag, or quote text that starts with `!`"
        )
    if isinstance(event, yaml.ScalarEvent):
        item.value, item.quoted = event.value, bool(event.style)
    elif isinstance(event, yaml.SequenceStartEvent):
        item.value = _sequence(source, events, path)
    else:
        item.value = _mapping(source, events, path)
    return item


def _sequence(source: Source, events: Iterator[Any], path: KeyPath) -> list[Item]:
    items: list[Item] = []
    unspaced: list[tuple[Item, Item]] = []
    end = -2
    while not isinstance(event := next(events), yaml.SequenceEndEvent):
        items.append(_item(source, event, events, (*path, len(items))))
        if event.start_mark.index == end + 1 and not (items[-2].quoted or items[-1].quoted):
            unspaced.append((items[-2], items[-1]))
        end = event.end_mark.index
    # `[64,128]` is two numbers, but not so `[4,096]`, `[1,500]` or `[500, 12,500]`.
    doubtful = r"\d{1,3},0\d\d"
    if len(unspaced) < len(items) - 1:
        doubtful = GROUPED
    elif len(items) == 2:
        doubtful += r"|[1-9],\d{3}"
    for first, second in () if source.is_json else unspaced:
        if re.fullmatch(doubtful, written := f"{first.text},{second.text}"):
            source.complain(second, *one_or_two(written))
    return items


def _mapping(source: Source, events: Iterator[Any], path: KeyPath) -> dict[str, Item]:
    entries: dict[str, Item] = {}
    while not isinstance(event := next(events), yaml.MappingEndEvent):
        written = _item(source, event, events, (*path, "?"))
        if not isinstance(written.value, str):
            source.give_up(written.line, "a key must be plain text", QUOTE_IT)
        key = unicodedata.normalize("NFC", written.value)
        item = _item(source, next(events), events, (*path, key))
        item.line = written.line
        if key in entries:
            source.complain(
                item, f"duplicate key, first given on line {entries[key].line}", "keep one of them"
            )
        else:
            entries[key] = item
    return entries
