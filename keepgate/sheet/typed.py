"""Typing a tree of text by a Pydantic model, and saying in the file's own terms what the model refused."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from keepgate.numbers import NumberTooLong, read_number
from keepgate.sheet.source import QUOTE_IT, Item, KeyPath, Source
from keepgate.wording import brief, nearest
from keepgate_kernels.settings import SettingError

SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WHOLE = ("a whole number", "write it like 14287, 14_287 or 7e3")
_NUMBER = ("a number", "write it like 0.05 or 3e-4, with no unit or comma")
_MAPPING = ("a mapping", "write it as {key: value, …}")
_WANTED = {
    "int": _WHOLE,
    "decimal": _NUMBER,
    "float": _NUMBER,
    "finite": _NUMBER,
    "bool": ("true or false", "write one of the two"),
    "string": ("text", QUOTE_IT),
    "tuple": ("a list", "write it as [first, second]"),
    "dict": _MAPPING,
    "model": _MAPPING,
}


@dataclass
class _Shape:
    """What an annotation allows, with its unions flattened."""

    scalars: set[type] = field(default_factory=set)
    words: list[str] = field(default_factory=list)
    fields: dict[str, Any] | None = None
    values: Any = None
    items: Any = None

    def inside(self, key: str | int) -> "_Shape":
        if isinstance(key, int):
            return _shape(self.items)
        return _shape(self.values if self.fields is None else self.fields.get(key))


@cache
def _shape(annotation: Any) -> _Shape:
    shape, pending = _Shape(), [annotation]
    while pending:
        kind = pending.pop()
        origin, args = get_origin(kind), get_args(kind)
        if origin is Annotated:
            pending.append(args[0])
        elif origin in (Union, UnionType):
            pending.extend(args)
        elif origin is Literal:
            shape.words += [arg for arg in args if isinstance(arg, str)]
            shape.scalars |= {type(arg) for arg in args}
        elif origin is dict:
            shape.values = args[1]
        elif origin in (tuple, list, frozenset):
            shape.items = args[0]
        elif isinstance(kind, type) and issubclass(kind, BaseModel):
            shape.fields = {info.alias or name: info.annotation for name, info in kind.model_fields.items()}
        elif kind is not None:
            shape.scalars.add(kind)
    return shape


def typed(source: Source, item: Item, annotation: Any) -> Any:
    return _typed(source, item, _shape(annotation))


def _typed(source: Source, item: Item, shape: _Shape) -> Any:
    if Any in shape.scalars:
        return None
    if isinstance(item.value, dict):
        return {key: _typed(source, inner, shape.inside(key)) for key, inner in item.value.items()}
    if isinstance(item.value, list):
        return [_typed(source, inner, shape.inside(0)) for inner in item.value]
    # In a list `null` can only be a name, as `ON` and `NO` are.
    if item.blank and not (isinstance(item.path[-1], int) and item.value):
        if NoneType in shape.scalars or not (shape.values or shape.items):
            return None
        return {} if shape.values else []
    text = item.text
    if _CONTROL.search(text):
        source.complain(item, "this has a control character", "remove it")
    if shape.scalars & {int, float, Decimal}:
        number = _number(source, item, text)
        return text if number is None else number
    return text if str in shape.scalars else SWITCHES.get(text.lower(), text)


def _number(source: Source, item: Item, text: str) -> int | Decimal | None:
    try:
        return read_number(text)
    except NumberTooLong as error:
        source.complain(item, str(error), "shorten it, or quote it if it is text")
        return 1


def untyped(source: Source, item: Item) -> Any:
    """A command's settings have no schema, so they are read as JSON would: `ON` is text, `1.0` a float."""
    if isinstance(item.value, dict):
        return {key: untyped(source, inner) for key, inner in item.value.items()}
    if isinstance(item.value, list):
        return [untyped(source, inner) for inner in item.value]
    if item.quoted or item.blank:
        return item.value if item.quoted else None
    if item.value.lower() in ("true", "false"):
        return item.value.lower() == "true"
    number = _number(source, item, item.value)
    if number is None or (isinstance(number, int) and "." not in item.value):
        return item.value if number is None else number
    if Decimal(repr(float(number))) != number:
        source.complain(item, "this has more digits than a JSON number keeps", "round it, or quote it")
    return float(number)


def validated[Model: BaseModel](
    source: Source, item: Item, model: type[Model], values: Any
) -> tuple[Model | None, list[KeyPath]]:
    """The model, or else the paths below `item` that it refused, each with a complaint made."""
    try:
        return model.model_validate(values), []
    except ValidationError as refusal:
        errors = refusal.errors(include_url=False, include_input=False)
    places = [(*_locate(item, _shape(model), error), error) for error in errors]
    # Each branch of a union complains. Those that wanted another kind of value altogether are noise.
    apt = {
        path[:n]
        for path, found, _, error in places
        if not _wrong_kind(found, error)
        for n in range(len(path) + 1)
    }
    apt |= {path[:n] for path, _, _, _ in places for n in range(len(path))}
    refused: dict[KeyPath, None] = {}
    for path, found, shape, error in places:
        is_noise = _wrong_kind(found, error)
        is_short_of_good_items = error["type"] == "too_short" and (found.elements or found.entries)
        if not (path in refused or is_short_of_good_items or (is_noise and path in apt)):
            refused[path] = None
            source.complain(found, *_explain(found, shape, error))
    return None, list(refused)


def _wrong_kind(found: Item, error: ErrorDetails) -> bool:
    return error["type"].endswith("_type") or (error["type"] == "literal_error" and bool(found.entries))


def _locate(item: Item, shape: _Shape, error: ErrorDetails) -> tuple[KeyPath, Item, _Shape]:
    """The path, item and shape that an error is about; for an unknown key, the shape that lacks it."""
    path: KeyPath = ()
    for place, key in enumerate(error["loc"], 1):
        is_last = place == len(error["loc"])
        child = item.child(key)
        if is_last and error["type"] == "missing":
            child = item.at(key)
        if child:
            path, item = (*path, key), child
            if not (is_last and error["type"] == "extra_forbidden"):
                shape = shape.inside(key)
    return path, item, shape


def _explain(item: Item, shape: _Shape, error: ErrorDetails) -> tuple[str, str]:
    kind, context = error["type"], error.get("ctx", {})
    text = item.value if isinstance(item.value, str) else None
    found = f"`{brief(text)}`" if text else "a list" if isinstance(item.value, list) else "a mapping"
    if kind == "missing":
        return "this key is missing", f"add `{item.path[-1]}:`"
    if kind == "extra_forbidden":
        split = item.blank and not str(item.path[-1]).isidentifier()
        return "unknown key", QUOTE_IT if split else nearest(str(item.path[-1]), shape.fields or ())
    if kind == "literal_error":
        suggestion = nearest(text or "", shape.words) if shape.words else f"write {context['expected']}"
        return f"expected {context['expected']}, but found {found}", suggestion
    if kind in ("too_short", "string_too_short") or text == "":
        return "this is empty", "fill it in"
    if kind in ("too_long", "string_too_long"):
        return f"this is longer than the limit of {context['max_length']:,}", "shorten it"
    for bound, words in (("ge", "at least"), ("gt", "above"), ("le", "at most"), ("lt", "below")):
        if bound in context:
            return f"{found} is out of range", f"it must be {words} {context[bound]:,}"
    if wanted := _WANTED.get(kind.partition("_")[0]):
        suggestion = wanted[1]
        if shape.items and shape.fields:
            suggestion += f" or as {{{', '.join(f'{name}: …' for name in shape.fields)}}}"
        return f"expected {wanted[0]}, but found {found}", suggestion
    if isinstance(cause := context.get("error"), SettingError):
        return cause.problem, cause.advice
    return error["msg"].removeprefix("Value error, "), "change it"
