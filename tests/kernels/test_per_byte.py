"""Bytes of text, and bits per byte."""

from decimal import Decimal

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from keepgate_kernels.per_byte import per_byte
from keepgate_kernels.rows import Corpus

TEXT = " naïve 日本 text and more text"
KINDS = {
    "byte level": (models.BPE, pre_tokenizers.ByteLevel(add_prefix_space=False), trainers.BpeTrainer),
    "sentence piece": (models.Unigram, pre_tokenizers.Metaspace(), trainers.UnigramTrainer),
    "word piece": (models.WordPiece, pre_tokenizers.WhitespaceSplit(), trainers.WordPieceTrainer),
}


@pytest.mark.parametrize("kind", KINDS)
def test_bytes_are_the_texts_and_one_for_the_end_marker(kind):
    model, splitter, trainer = KINDS[kind]
    tokenizer = Tokenizer(model())
    tokenizer.pre_tokenizer = splitter
    tokenizer.train_from_iterator([TEXT], trainer(vocab_size=36, special_tokens=["<s>", "</s>", "[UNK]"]))
    tokens = np.array([0, *tokenizer.encode(TEXT).ids, 1])
    panel = Corpus(tokens, tokens > 0, 64, tokenizer=tokenizer.to_str().encode())
    size = len(TEXT.encode()) + 1
    assert per_byte(panel, size * 4096 * 3 // 2) == {"bytes": size, "bpb": Decimal("1.5")}


def test_token_ids_alone_have_no_bytes():
    assert per_byte(Corpus(np.arange(3), np.ones(3, bool), 3), 4096) == {}
