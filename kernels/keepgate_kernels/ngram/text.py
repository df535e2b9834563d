"""A corpus on a device, and cursors that match its rows to longer and longer contexts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from keepgate_kernels.device import Buffer, Device
from keepgate_kernels.ngram.kernels import CENSUS, GATHER, KEYS, LENGTHEN, PICK, Sieve, blocks_for
from keepgate_kernels.rows import Corpus
from keepgate_kernels.source import Array

MAX_ORDER = CENSUS.constant("MAX_ORDER")


class Text:
    """A corpus's tokens on a device. A row is a target, at its position, with the tokens before it."""

    def __init__(self, device: Device, tokens: Buffer, is_target: Array, count: int, vocabulary: int) -> None:
        """`is_target` has a bit for each token."""
        self.device, self.tokens, self.count, self.vocabulary = device, tokens, count, vocabulary
        self._is_target = is_target
        self._flags = device.share(is_target)
        self.packed = CENSUS.pack("Text", tokens=tokens, is_target=self._flags, count=count)

    @classmethod
    def of(cls, device: Device, tokens: Array, is_target: Array, vocabulary: int) -> "Text":
        flags = np.packbits(is_target, bitorder="little")
        return cls(device, device.share(tokens), flags, len(tokens), vocabulary)

    def without(self, spans: Iterable[tuple[int, int]]) -> "Text":
        """The same tokens, with no targets in these spans."""
        flags = self._is_target.copy()
        for first, end in spans:
            around = flags[first // 8 : -(-end // 8)]
            bits = np.unpackbits(around, bitorder="little")
            bits[first % 8 : first % 8 + end - first] = 0
            around[:] = np.packbits(bits, bitorder="little")
        return Text(self.device, self.tokens, flags, self.count, self.vocabulary)

    def has_targets_at(self, places: Array) -> Array:
        return (self._is_target[places >> 3] >> (places & 7) & 1).astype(bool)

    @cached_property
    def _census(self) -> tuple[Array, Array]:
        """How many rows end in each token, and how many have each short length."""
        device, blocks = self.device, blocks_for(self.device, CENSUS, self.count)
        by_token, by_depth = (device.zeros(4 * blocks * size) for size in (self.vocabulary, MAX_ORDER))
        fields: dict[str, Any] = {"by_token": by_token, "by_depth": by_depth, "vocabulary": self.vocabulary}
        device.launch(CENSUS, blocks, text=self.packed, **fields)
        tokens, depths = (
            device.download(counts, np.uint32).reshape(blocks, -1).sum(axis=0, dtype=np.int64)
            for counts in (by_token, by_depth)
        )
        return tokens, depths

    @property
    def rows_after(self) -> Array:
        """For each token, how many rows end in it."""
        return self._census[0]

    def rows_with(self, length: int) -> int:
        """How many rows have a context of this many tokens."""
        return int(self.rows_after.sum() - self._census[1][:length].sum())

    def rows(self, last_tokens: range) -> "Cursor":
        """The rows that end in one of these tokens, at the empty context."""
        positions, count = self._pick(low=last_tokens.start, high=last_tokens.stop)
        return Cursor(self, positions, self.device.zeros(4 * count), count, length=0, known=1)

    def rows_after_context(self, context: Sequence[int]) -> "Cursor":
        """The rows that have this context, whose tokens are given from the latest back."""
        last, *olders = context
        ending = {
            "olders": self.device.upload(np.array(olders, np.uint16)) if olders else 0,
            "older_count": len(olders),
        }
        positions, count = self._pick(low=last, high=last + 1, **ending)
        return Cursor(self, positions, self.device.zeros(4 * count), count, length=len(context), known=1)

    @cached_property
    def starts(self) -> Array:
        """Where each document begins."""
        return self.device.download(self._pick(wants_starts=True)[0], np.uint32)

    def _pick(self, **fields: Any) -> tuple[Buffer, int]:
        """The positions that pick.cu keeps, and how many they are."""
        sieve = Sieve(self.device, PICK, self.count, text=self.packed, **fields)
        positions = self.device.empty(4 * sieve.kept)
        sieve.write(positions=positions)
        return positions, sieve.kept


_PLACED: WeakKeyDictionary[Corpus, dict[Device, Text]] = WeakKeyDictionary()


def text_of(device: Device, corpus: Corpus) -> Text:
    """The corpus is uploaded once, and stays while it lives."""
    placed = _PLACED.setdefault(corpus, {})
    if device not in placed:
        placed[device] = Text.of(device, corpus.tokens, corpus.is_target, corpus.vocabulary)
    return placed[device]


@dataclass(frozen=True)
class Lists:
    """A sorted list of tokens for each context of one length: the `Lists` struct of lists.cuh."""

    firsts: Buffer
    tokens: Buffer
    before: Buffer | None
    entries: int

    @classmethod
    def of_one(cls, device: Device, token: int) -> "Lists":
        """One context, with one token and no count."""
        return cls(
            device.upload(np.array([0, 1], np.uint32)), device.upload(np.array([token], np.uint16)), None, 1
        )

    def pack(self) -> Array:
        return GATHER.pack("Lists", firsts=self.firsts, tokens=self.tokens, before=self.before or 0)

    def counts(self, device: Device) -> Array:
        assert self.before
        return np.diff(device.download(self.before, np.uint32))


@dataclass(frozen=True)
class Cursor:
    """Some rows, each with the number of its context of `length` tokens: the `Cursor` struct of text.cuh."""

    text: Text
    positions: Buffer
    contexts: Buffer
    count: int
    length: int
    known: int
    """How many contexts of this length have a number."""

    def pack(self) -> Array:
        fields = {"count": self.count, "length": self.length}
        return KEYS.pack("Cursor", positions=self.positions, contexts=self.contexts, **fields)

    def followers(self, is_longest: bool, fewest: int = 1) -> Lists:
        """The targets that follow each context at least `fewest` times, with Kneser-Ney's counts."""
        return self._lists(fewest, lists_followers=True, is_longest=is_longest)

    def olders(self, fewest: int = 1) -> Lists:
        """The tokens that come before each context at least `fewest` times."""
        return self._lists(fewest, lists_followers=False, is_longest=False)

    def lengthened(self, olders: Lists) -> "Cursor":
        """The rows whose next longer context is listed. This cursor is used up."""
        device, text = self.text.device, self.text
        sieve = Sieve(
            device, LENGTHEN, self.count, text=text.packed, olders=olders.pack(), cursor=self.pack()
        )
        positions, contexts = device.empty(4 * sieve.kept), device.empty(4 * sieve.kept)
        longer = Cursor(text, positions, contexts, sieve.kept, self.length + 1, olders.entries)
        sieve.write(longer=longer.pack())
        return longer

    def _lists(self, fewest: int, lists_followers: bool, is_longest: bool) -> Lists:
        device = self.text.device
        keys = device.empty(8 * self.count)
        device.launch(
            KEYS,
            blocks_for(device, KEYS, self.count),
            text=self.text.packed,
            cursor=self.pack(),
            keys=keys,
            lists_followers=lists_followers,
            is_longest=is_longest,
        )
        device.sort(keys)
        sieve = Sieve(device, GATHER, self.count, keys=keys, contexts=self.known, fewest=fewest)
        before = device.zeros(4 * (sieve.kept + 1)) if lists_followers else None
        lists = Lists(device.zeros(4 * (self.known + 1)), device.empty(2 * sieve.kept), before, sieve.kept)
        sieve.write(lists=lists.pack())
        return lists
