"""A lab's own `tokenizer.json`. Ids 0 and 1 are the markers, so its own tokens there move to the end."""

import json
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ..arrays import Array
from ..inputs import Input
from ..recipe import MAX_VOCABULARY, DatasetError

MARKERS = ["<|start|>", "<|end|>"]
SEPARATORS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[SEP]")
MAX_BYTES = 2**26


def load(file: Input) -> Tokenizer:
    if file.path.stat().st_size > MAX_BYTES:
        raise DatasetError(f"{file.name} is larger than a tokenizer can be ({MAX_BYTES:,} bytes)")
    with file.text(None) as text:
        content = text.read()
    try:
        tokenizer = Tokenizer.from_str(content)
    except Exception as error:  # The library has no class of its own.
        raise DatasetError(f"{file.name} is not a file of the `tokenizers` library ({error})") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    require_room(size_of(tokenizer), file.name, is_moved=not has_markers(tokenizer))
    return tokenizer


def size_of(tokenizer: Tokenizer) -> int:
    return int(max(tokenizer.get_vocab().values(), default=0)) + 1


def require_room(size: int, name: str, *, is_moved: bool) -> None:
    if size > (most := MAX_VOCABULARY - 2 * is_moved):
        raise DatasetError(f"{name} has {size:,} token ids, and a dataset can take {most:,}")


def has_markers(tokenizer: Tokenizer) -> bool:
    return [tokenizer.id_to_token(number) for number in range(2)] == MARKERS


def separator_of(tokenizer: Tokenizer) -> int | None:
    return next((number for name in SEPARATORS if (number := tokenizer.token_to_id(name)) is not None), None)


def moved(ids: Array, size: int) -> Array:
    """The ids of a vocabulary of this size, with 0 and 1 set free."""
    ids = ids.astype(np.uint16)
    ids[ids < 2] += size
    return ids


def moved_file(tokenizer: Tokenizer, size: int) -> bytes:
    """A tokenizer that encodes to the moved ids."""
    stated: dict[str, Any] = json.loads(tokenizer.to_str())
    model = stated["model"]
    numbers = {token: number + size * (number < 2) for token, number in tokenizer.get_vocab().items()}
    if isinstance(model["vocab"], dict):
        model["vocab"] = {marker: number for number, marker in enumerate(MARKERS)} | numbers
    else:
        # A unigram model lists its tokens with their scores, and numbers them by their places.
        scores, unused = dict(model["vocab"]), -1e9
        tokens = dict(enumerate(MARKERS)) | {number: token for token, number in numbers.items()}
        listed = (tokens.get(number, f"<|{number}|>") for number in range(size + 2))
        model["vocab"] = [[token, scores.get(token, unused)] for token in listed]
        if model.get("unk_id") in (0, 1):
            model["unk_id"] += size
    for added in stated["added_tokens"]:
        added["id"] = numbers[added["content"]]
    return str(Tokenizer.from_str(json.dumps(stated | {"post_processor": None})).to_str()).encode()
