"""What token ids stand for: which are markers, and each one's text."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from tokenizers import Tokenizer

from ..arrays import Array, Flags, Indices, bounds_of

SPELT_AT_ONCE = 2**16
# A byte-level vocabulary writes a printable byte as itself, and the others as the characters from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE}
_BYTES |= {chr(0x100 + nth): byte for nth, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}


@dataclass
class Spelling:
    vocabulary: int
    moved_ids: bool
    tokenizer: Callable[[], bytes] | None
    """Gives its file, once that is needed."""

    def is_marker(self, ids: Array) -> Flags:
        """Ids that were moved count too, since another dataset may take them for markers."""
        return (ids < 2) | (ids >= self.vocabulary - 2) if self.moved_ids else ids < 2

    def spell(self, ids: Array) -> tuple[Array, Indices]:
        """The bytes of the text, and the bounds of each token in them."""
        table, starts, sizes = self._table
        lengths = sizes[ids]
        bounds = bounds_of(lengths)
        text = np.empty(bounds[-1], np.uint8)
        # The place of each byte in the table takes eight more, so few are held at once.
        for first in range(0, len(ids), SPELT_AT_ONCE):
            some = slice(first, min(first + SPELT_AT_ONCE, len(ids)))
            start, stop = bounds[some.start], bounds[some.stop]
            places = np.repeat(starts[ids[some]] - bounds[some], lengths[some]) + np.arange(start, stop)
            text[start:stop] = table.take(places)
        return text, bounds

    @cached_property
    def _table(self) -> tuple[Array, Indices, Indices]:
        assert self.tokenizer
        file = self.tokenizer()
        stated = json.loads(file)
        is_byte_level = '"ByteLevel"' in json.dumps([stated.get("pre_tokenizer"), stated.get("decoder")])
        special = {token["content"] for token in stated.get("added_tokens") or () if token["special"]}
        texts = [b""] * self.vocabulary
        for token, number in Tokenizer.from_buffer(file).get_vocab().items():
            if 2 <= number < self.vocabulary and token not in special:
                texts[number] = _bytes_of(token, is_byte_level)
        sizes = np.array([len(text) for text in texts])
        return np.frombuffer(b"".join(texts), np.uint8), bounds_of(sizes)[:-1], sizes


def _bytes_of(token: str, is_byte_level: bool) -> bytes:
    if is_byte_level and set(token) <= _BYTES.keys():
        return bytes(_BYTES[character] for character in token)
    if re.fullmatch(r"<0x[0-9A-F]{2}>", token):
        return bytes.fromhex(token[3:5])
    return (token.removeprefix("##").replace("</w>", " ").replace("▁", " ") or token).encode()
