"""The byte-level BPE. The markers are entries of its vocabulary that no text encodes to."""

import codecs
from array import array
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from .documents import Indices, Split, Texts
from .recipe import END, START
from .text import SWITCH

MARKERS = ["<|start|>", "<|end|>"]
# Merges stay inside a word, a number or a run of punctuation or blanks. Capping the length keeps training
# linear on text without spaces.
WORD = r"'(?:[stmd]|re|ve|ll)| ?[\p{L}\p{M}]{1,32}| ?\p{N}{1,32}| ?[^\s\p{L}\p{N}]{1,32}|\s{1,32}(?!\S)|\s"
# The trainer needs about a hundred bytes for each byte of different words, and more text hardly changes
# the merges.
SAMPLE_BYTES = 4 * 2**20
PIECE_BYTES = 2**15
BATCH_BYTES, BATCH_PIECES = 2**20, 2**13


def train(texts: Texts, documents: Indices, vocabulary: int) -> Tokenizer:
    """Learn from these documents, or from an even sample of them."""
    learner = _tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary,
        special_tokens=MARKERS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    learner.train_from_iterator(_sample(texts, documents), trainer)
    # Training also registers the markers as text to match; a tokenizer around the bare model does not.
    return _tokenizer(learner.model)


def encode(tokenizer: Tokenizer, documents: Iterable[bytearray], advance: Callable[[int], None]) -> Split:
    """`advance` is told how many bytes each batch held."""
    tokens, is_target = array("H"), bytearray()
    pending: list[tuple[str, bool, bool, bool]] = []
    size = 0

    def flush() -> None:
        encodings = tokenizer.encode_batch_fast([piece for piece, *_ in pending])
        for encoding, (_, target, first, last) in zip(encodings, pending, strict=True):
            if first:
                tokens.append(START)
                is_target.append(False)
            tokens.fromlist(encoding.ids)
            if last:
                tokens.append(END)
            is_target.extend((b"\1" if target else b"\0") * (len(tokens) - len(is_target)))
        pending.clear()
        advance(size)

    for document in documents:
        pieces = _pieces(document)
        for place, (piece, target) in enumerate(pieces, 1):
            pending.append((piece, target, place == 1, place == len(pieces)))
            size += len(piece) if piece.isascii() else len(piece.encode())
            if size >= BATCH_BYTES or len(pending) >= BATCH_PIECES:
                flush()
                size = 0
    flush()
    return Split(np.frombuffer(tokens, np.uint16), np.frombuffer(is_target, bool))


def to_bytes(tokenizer: Tokenizer) -> bytes:
    """Documents are composed (NFC) as they are read; a prompt needs the stored tokenizer to do it."""
    stored = _tokenizer(tokenizer.model)
    stored.normalizer = normalizers.NFC()
    return str(stored.to_str()).encode()


def _tokenizer(model: models.Model) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(WORD), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sample(texts: Texts, documents: Indices) -> Iterator[str]:
    total, credit = int(texts.sizes[documents].sum()), 0
    for document in texts.read(documents):
        for piece, _ in _pieces(document):
            size = len(piece.encode())
            if credit >= 0:
                credit -= size * total
                yield piece
            credit += size * SAMPLE_BYTES


def _pieces(document: bytearray) -> list[tuple[str, bool]]:
    """The document's text in pieces of bounded size, each with whether it is a target."""
    if len(document) <= PIECE_BYTES and SWITCH not in document:
        return [(document.decode(), True)]
    runs = document.split(SWITCH)
    return [(piece, place % 2 == 0) for place, run in enumerate(runs) for piece in _cut(run)]


def _cut(run: bytearray) -> Iterator[str]:
    """Cut before a word's space where there is one, since no token spans that."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    start = 0
    while start < len(run):
        end = start + PIECE_BYTES
        if end < len(run) and (space := run.rfind(b" ", start + 1, end)) > 0:
            end = space
        yield decoder.decode(run[start:end])
        start = end
