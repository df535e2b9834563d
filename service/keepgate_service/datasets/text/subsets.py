"""A lab's own subsets of a text: `ids:5,9-20` for rows with those targets, else a pattern for documents."""

import re
from typing import Any

import numpy as np

from ..arrays import Flags, joined
from ..recipe import DatasetError
from .tokens import Tokens

IDS = "ids:"


def check(name: str, selection: str, has_text: bool) -> None:
    """Before the long work begins."""
    if selection.startswith(IDS):
        if not re.fullmatch(
            r"\d{1,5}(-\d{1,5})?(,\d{1,5}(-\d{1,5})?)*", selection[len(IDS) :].replace(" ", "")
        ):
            raise DatasetError(f"the subset {name} must list ids and ranges of them, like ids:5,9-20")
    elif not has_text:
        raise DatasetError(f"the subset {name} needs a tokenizer to match text; or list ids, like ids:5,9-20")
    else:
        try:
            _matches(selection, np.zeros(1, np.uint8), np.arange(2))
        except ValueError as error:
            raise DatasetError(f"the subset {name}: {error}") from None


def select(split: Tokens, selection: str) -> Flags:
    """By row."""
    documents = np.arange(len(split.rows))
    if selection.startswith(IDS):
        is_listed = np.zeros(split.spelling.vocabulary, bool)
        for first, _, last in (each.partition("-") for each in selection[len(IDS) :].split(",")):
            is_listed[int(first) : int(last or first) + 1] = True
        return joined((is_listed[batch.ids[batch.is_target]] for batch in split.batches(documents)), bool)
    is_match = np.zeros(len(documents), bool)
    for batch in split.batches(documents):
        text, bounds = split.spelling.spell(batch.ids)
        is_match[batch.places[_matches(selection, text, bounds[batch.bounds])]] = True
    return np.repeat(is_match, split.rows)


def _matches(pattern: str, text: Any, bounds: Any) -> Flags:
    """Arrow's patterns (RE2) take linear time, whatever a lab writes."""
    import pyarrow as pa  # It takes as long to import as a small text takes to build.
    import pyarrow.compute as pc

    texts = pa.LargeStringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(text))
    return np.asarray(pc.match_substring_regex(texts, pattern), bool)
