"""Typed values that are made by the thousand: the ledger's entries, and verdicts.

They are msgspec structs, which take a quarter of the time of Pydantic models to read, and less to make.
A constructor checks nothing; reading one from JSON checks every field. A field may hold a Pydantic model.
"""

from functools import cache
from typing import Any, cast, dataclass_transform

import msgspec
from pydantic import BaseModel


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Struct(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


def as_json(value: object) -> Any:
    """As dicts, lists and the like."""
    return msgspec.to_builtins(value, enc_hook=_dump_model)


def from_json[Value](data: object, kind: type[Value]) -> Value:
    """The reverse of `as_json`. It raises ValueError if the data has another shape."""
    return msgspec.convert(data, kind, dec_hook=_read_model)


def as_text(data: object) -> str:
    return msgspec.json.encode(data, enc_hook=_dump_model).decode()


def from_text[Value](text: bytes | str | msgspec.Raw, kind: type[Value]) -> Value:
    value: Value = _decoder(cast(type, kind)).decode(text)
    return value


@cache
def _decoder(kind: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_read_model)


def _dump_model(model: BaseModel) -> Any:
    return model.model_dump(mode="json")


def _read_model(kind: type[BaseModel], data: object) -> BaseModel:
    return kind.model_validate(data)
