"""The byte-level BPE. The markers are entries of its vocabulary that no text encodes to."""

import codecs
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from keepgate_service.threads import in_threads

from ..arrays import Array, Indices
from ..recipe import DatasetError
from . import own_tokenizer
from .documents import Texts
from .reading import SWITCH
from .tokens import END, START, Block

BYTE_VOCABULARY, DEFAULT_VOCABULARY = 2 + 256, 4096
# Merges stay inside a word, a number or a run of punctuation or blanks. Capping the length keeps training
# linear on text without spaces.
WORD = r"'(?:[stmd]|re|ve|ll)| ?[\p{L}\p{M}]{1,32}| ?\p{N}{1,32}| ?[^\s\p{L}\p{N}]{1,32}|\s{1,32}(?!\S)|\s"
# The trainer needs about a hundred bytes for each byte of different words, and more text hardly changes
# the merges.
SAMPLE_BYTES = 4 * 2**20
PIECE_BYTES = 2**15
BATCH_BYTES, BATCH_PIECES, BATCH_TEXTS = 2**20, 2**13, 32
# No document holds this: composing (NFC) turns it into an omega, and so does lower-casing a chat's role.
SEPARATOR = "\N{OHM SIGN}"

Piece = tuple[str, bool, bool, bool]
"""Text, whether it is a target, and whether it is the first and the last of its document."""


def train(texts: Texts, documents: Indices, vocabulary: int) -> Tokenizer:
    """Learn from these documents, or from an even sample of them."""
    learner = _tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary,
        special_tokens=own_tokenizer.MARKERS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    learner.train_from_iterator(_sample(texts, documents), trainer)
    # Training also registers the markers as text to match; a tokenizer around the bare model does not.
    return _tokenizer(learner.model)


def encode(
    tokenizer: Tokenizer, documents: Iterable[bytes], advance: Callable[[int], None]
) -> Iterator[Block]:
    """With a tokenizer that was learnt here. `advance` is told how many bytes each batch held."""
    joining = _tokenizer(tokenizer.model)
    joining.add_special_tokens([SEPARATOR])

    def encoded(sized: tuple[list[Piece], int]) -> tuple[Block, int]:
        batch, size = sized
        # Pieces are joined into a few texts, since each text costs the tokenizer more than a short line does.
        texts, share = [piece[0] for piece in batch], -(-len(batch) // BATCH_TEXTS)
        joined = [SEPARATOR.join(texts[at : at + share]) + SEPARATOR for at in range(0, len(texts), share)]
        ids = np.concatenate([encoding.ids for encoding in joining.encode_batch_fast(joined)])
        return _marked(ids, np.flatnonzero(ids == joining.token_to_id(SEPARATOR)), batch), size

    # The tokenizer has threads of its own, which would stand idle while the next batch is read.
    for block, size in in_threads(encoded, _batches(documents)):
        yield block
        advance(size)


def encode_with_own(
    tokenizer: Tokenizer, documents: Iterable[bytes], advance: Callable[[int], None]
) -> Iterator[Block]:
    """With a lab's own tokenizer, which may treat the beginning of a text specially."""
    tokenizer.encode_special_tokens = True
    vocabulary, is_moved = own_tokenizer.size_of(tokenizer), not own_tokenizer.has_markers(tokenizer)
    for batch, size in _batches(documents):
        try:
            encodings = tokenizer.encode_batch_fast([piece[0] for piece in batch], add_special_tokens=False)
        except Exception as error:  # The library has no class of its own.
            raise DatasetError(f"the tokenizer cannot encode this text ({error})") from None
        pieces = [[*encoding.ids, END] for encoding in encodings]
        ids = np.concatenate(pieces)
        ends = np.cumsum([len(piece) for piece in pieces]) - 1
        yield _marked(own_tokenizer.moved(ids, vocabulary) if is_moved else ids, ends, batch)
        advance(size)


def _batches(documents: Iterable[bytes]) -> Iterator[tuple[list[Piece], int]]:
    batch: list[Piece] = []
    size = 0
    for document in documents:
        pieces = _pieces(document)
        for place, (text, target) in enumerate(pieces, 1):
            batch.append((text, target, place == 1, place == len(pieces)))
            size += len(text) if text.isascii() else len(text.encode())
            if size >= BATCH_BYTES or len(batch) >= BATCH_PIECES:
                yield batch, size
                batch, size = [], 0
    if batch:
        yield batch, size


def _marked(ids: Array, ends: Indices, batch: list[Piece]) -> Block:
    """From the pieces' ids, with a separator after each piece at `ends`."""
    _, targets, firsts, lasts = zip(*batch, strict=True)
    sizes = np.diff(ends, prepend=-1)
    # The separator after a document's last piece becomes its end marker, and the others go.
    kept = np.ones(len(ids), bool)
    ids[ends], kept[ends] = END, lasts
    starts = (ends + 1 - sizes)[np.array(firsts)]
    kept = np.insert(kept, starts, True)
    return (
        np.insert(ids, starts, START)[kept].astype(np.uint16),
        np.insert(np.repeat(targets, sizes), starts, False)[kept],
    )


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


def _pieces(document: bytes) -> list[tuple[str, bool]]:
    """The document's text in pieces of bounded size, each with whether it is a target."""
    if len(document) <= PIECE_BYTES and SWITCH not in document:
        return [(document.decode(), True)]
    runs = document.split(SWITCH)
    return [(piece, place % 2 == 0) for place, run in enumerate(runs) for piece in _cut(run)]


def _cut(run: bytes) -> Iterator[str]:
    """Cut before a word's space where there is one, since no token spans that."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    start = 0
    while start < len(run):
        end = start + PIECE_BYTES
        if end < len(run) and (space := run.rfind(b" ", start + 1, end)) > 0:
            end = space
        yield decoder.decode(run[start:end])
        start = end
