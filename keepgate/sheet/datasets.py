"""What staging needs to know of a dataset, and the names that each kind of dataset gives to rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from keepgate.sheet.facts import DatasetTerms

_HITS = {"min": 0, "max": "rows", "better": "higher", "whole": True, "by_row": True}
_SHARE = {"min": 0, "max": 1, "better": "higher"}
_COST = {"min": 0, "better": "lower"}
_ERROR = _COST | {"by_row": True}
_ROWS = {"min": "rows", "max": "rows", "whole": True, "role": "other"}

TEXT = DatasetTerms(
    baselines=dict.fromkeys(("unigram", "successor", "trigram"), ("top1", "top8")),
    subsets=("successor_hit", "successor_miss", "novel"),
    metrics={"top1": _HITS, "top8": _HITS, "bits": _ERROR | {"whole": True}, "bpb": _COST, "rows": _ROWS},
    main="top1",
    orderings=(("top1", "top8"),),
)
CLASSES = DatasetTerms(
    baselines={"majority": ("accuracy", "macro_f1", "log_loss")},
    subsets=(),
    metrics={"accuracy": _SHARE | {"by_row": True}, "macro_f1": _SHARE, "log_loss": _ERROR, "rows": _ROWS},
    main="accuracy",
)
NUMBERS = DatasetTerms(
    baselines={"mean": ("rmse", "mae")},
    subsets=(),
    metrics={"rmse": _ERROR | {"is_root": True}, "mae": _ERROR, "rows": _ROWS},
    main="rmse",
)

ANY_DATASET = TEXT.model_copy(
    update={
        "baselines": TEXT.baselines | CLASSES.baselines | NUMBERS.baselines,
        "metrics": TEXT.metrics | CLASSES.metrics | NUMBERS.metrics,
        "subsets": None,
    }
)
"""What a sheet is checked against where its dataset is not at hand: the names of every kind."""


class HasMetrics(Protocol):
    @property
    def metrics(self) -> Mapping[str, int | str]: ...


@dataclass(frozen=True)
class DatasetFacts:
    digest: str
    vocabulary: int | None
    """Of a text."""
    training_rows: int
    panel_rows: int
    baselines: Mapping[str, HasMetrics]
    """On the development panel."""
    terms: DatasetTerms = TEXT
    panel_units: int | None = None
    slice_units: int | None = None
    """The documents or groups of the slice that has fewest."""
    warnings: tuple[str, ...] = ()
    has_tokenizer: bool = True
