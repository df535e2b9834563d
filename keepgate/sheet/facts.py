"""What a sheet pins about its trainer and its dataset, so that nothing after staging knows either by name."""

import operator
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from keepgate.numbers import Exact

TrainerKind = Literal["built_in", "command", "lab_code"]
Size = Literal["rows", "vocabulary", "steps"]
"""The rows that are scored, the dataset's token ids, or the steps that a run has taken."""
Range = tuple[str, Size | Exact | None, Size | Exact | None]
"""A metric with its least and greatest value, in the form that scores are compared in."""


class Frozen(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class MetricFacts(Frozen):
    min: Size | Decimal | None = None
    max: Size | Decimal | None = None
    better: Literal["higher", "lower"] | None = None
    whole: bool = False
    by_row: bool = False
    """The trainer may give it for each row."""
    is_root: bool = Field(False, exclude_if=operator.not_)
    """Keepgate works it out as the root of its rows' mean."""
    measured: Literal["scoring", "training", "timed"] = "scoring"
    """A slice gives only what scoring measures. A timing comes at the last step alone, and never repeats."""
    role: Literal["score", "proxy", "other"] = "score"
    """A proxy scores something other than the stored model. `other` says nothing of what a model predicts."""
    sum_of: dict[str, int] = Field(default_factory=dict)
    """The weights of other metrics, if this one is always their sum."""


class TrainerFacts(Frozen):
    kind: TrainerKind
    metrics: dict[str, MetricFacts]
    main: str
    orderings: tuple[tuple[str, ...], ...] = ()
    """Metrics of which each is at most the next."""
    required_bars: dict[str, str] = {}
    """Staging adds these to each judged arm."""
    start_shares: tuple[str, ...] = ()
    """Settings that an arm must share with the earlier arm whose models it starts from."""
    only_with: dict[str, tuple[str, tuple[str, ...]]] = {}
    """Settings that do nothing unless another has one of these values."""

    def self_reports(self, metric: str) -> bool:
        """Whether the trainer works this metric out, where otherwise Keepgate would."""
        if self.kind != "lab_code":
            return self.kind == "command"
        return metric not in self.metrics or self.metrics[metric].measured != "scoring"

    @cached_property
    def proxies(self) -> frozenset[str]:
        return frozenset(name for name, metric in self.metrics.items() if metric.role == "proxy")

    @cached_property
    def timed(self) -> frozenset[str]:
        return frozenset(name for name, metric in self.metrics.items() if metric.measured == "timed")

    @cached_property
    def ranges(self) -> frozenset[Range]:
        return frozenset((name, _exact(one.min), _exact(one.max)) for name, one in self.metrics.items())


def _exact(limit: Size | Decimal | None) -> Size | Exact | None:
    if not isinstance(limit, Decimal):
        return limit
    top, bottom = limit.as_integer_ratio()
    return top if bottom == 1 else Fraction(top, bottom)


class DatasetTerms(Frozen):
    """The names that a dataset gives to rules."""

    baselines: dict[str, tuple[str, ...]]
    """Each with its metrics."""
    subsets: tuple[str, ...] | None
    """None where the dataset is not at hand, and any name may be one."""
    metrics: dict[str, MetricFacts]
    """What Keepgate works out from predictions on this data."""
    main: str
    orderings: tuple[tuple[str, ...], ...] = ()

    def facts_for(self, kind: TrainerKind, declared: Mapping[str, MetricFacts | None]) -> TrainerFacts:
        """The facts of a trainer that is not built in. What a metric leaves unsaid, the dataset's says."""
        said = {
            name: given.model_dump(exclude_defaults=True) if given else {} for name, given in declared.items()
        }
        metrics = {
            name: self.metrics.get(name, MetricFacts()).model_copy(update={"whole": False} | own)
            for name, own in said.items()
        }
        as_dataset = {name for name, own in said.items() if own.keys().isdisjoint(("min", "max"))}
        main = next(iter(declared), self.main)
        if kind == "lab_code":
            curves = {name: one.model_copy(update={"measured": "training"}) for name, one in metrics.items()}
            metrics, as_dataset, main = curves | self.metrics, set(self.metrics), self.main
        chains = (tuple(name for name in chain if name in as_dataset) for chain in self.orderings)
        orderings = tuple(chain for chain in chains if len(chain) > 1)
        return TrainerFacts(kind=kind, metrics=metrics, main=main, orderings=orderings)
