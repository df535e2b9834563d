"""The facts that sheets of ledger format 1 took for granted, and so did not store. Never change them."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from keepgate.sheet.facts import DatasetTerms, TrainerFacts

_HITS = {"min": 0, "max": "rows", "better": "higher", "whole": True}
_SUM = {"min": 0, "better": "lower", "whole": True}
_COUNT = {"min": 0, "whole": True, "measured": "training"}
_OTHER = {"whole": True, "role": "other"}
_SCORES: dict[str, Any] = {"top1": _HITS | {"by_row": True}, "top8": _HITS}
_EXPORTED = _SCORES | {
    "rows": _OTHER | {"min": "rows", "max": "rows"},
    "admitted": _HITS,
    "candidates": _OTHER | {"min": 0},
    **dict.fromkeys(("loss", "token_hinge", "address_hinge", "rank_hinge"), _SUM),
    "rivalless": _OTHER | {"min": 0, "max": "rows"},
    "cells": _OTHER | {"min": 1, "max": 256},
    "codes": _OTHER | {"min": 1, "max": "vocabulary"},
    "tokens_per_second": _OTHER | {"min": 0, "measured": "timed"},
}
_BUILT_IN: dict[str, dict[str, Any]] = {
    "discrete": {
        "metrics": _EXPORTED
        | dict.fromkeys(("accepted", "refused"), _COUNT | {"max": "steps"})
        | dict.fromkeys(("audits", "rollbacks"), _COUNT),
    },
    "float_hinge": {
        "metrics": _EXPORTED
        | {
            "float_top1": _HITS | {"measured": "training", "role": "proxy"},
            "export_gap": {
                "whole": True,
                "measured": "training",
                "role": "proxy",
                "sum_of": {"float_top1": 1, "top1": -1},
            },
        },
        "required_bars": {"export_gap_band": "export_gap <= max(24, spread(top1))"},
    },
}
_EVERY_BUILT_IN = {
    "kind": "built_in",
    "main": "top1",
    "start_shares": ["blocks"],
    "orderings": [["top1", "top8", "admitted"]],
}

TERMS = DatasetTerms(
    baselines=dict.fromkeys(("unigram", "successor", "trigram"), tuple(_SCORES)),
    subsets=(),
    metrics=_SCORES,
    main="top1",
    orderings=(tuple(_SCORES),),
)


def trainers(names: Iterable[str], declared: Sequence[str] | None) -> dict[str, TrainerFacts]:
    """The facts of a sheet's trainers. Only a command declared its metrics."""
    if declared is not None:
        ordered = sorted(declared, key=lambda name: name != TERMS.main)
        return dict.fromkeys(names, TERMS.facts_for("command", dict.fromkeys(ordered)))
    return {name: _built_in(name) for name in names if name in _BUILT_IN}


@cache
def _built_in(name: str) -> TrainerFacts:
    return TrainerFacts.model_validate(_EVERY_BUILT_IN | _BUILT_IN[name])
