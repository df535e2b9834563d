"""The one JSON spelling that is hashed and signed. Store and verify these exact bytes."""

import hashlib
import json
from decimal import Decimal
from typing import Any


def decimal_text(number: Decimal) -> str:
    """One spelling for each value, with no exponent: 1e-2 and 0.010 are both `0.01`."""
    text = format(number, "f") if number else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _as_text(value: object) -> str:
    if isinstance(value, Decimal):
        return decimal_text(value)
    raise TypeError(f"{type(value).__name__} has no canonical JSON form")


_ENCODER = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_as_text
)


def canonical_json(value: Any) -> bytes:
    """UTF-8, sorted keys, no spaces. Decimals become strings; NaN and infinities raise ValueError."""
    return _ENCODER.encode(value).encode()


def sha256_hex(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
