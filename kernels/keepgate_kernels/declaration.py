"""What a built-in trainer says about itself. Importing this needs neither NumPy nor CuPy."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from keepgate_kernels.digest import code_digest
from keepgate_kernels.settings import TrainerConfig

# Facts that many metrics have.
HITS = {"min": 0, "max": "rows", "better": "higher", "whole": True}
COST = {"min": 0, "better": "lower", "whole": True}
COUNTER = {"min": 0, "whole": True, "measured": "training"}
SIZE = {"min": 0, "whole": True, "role": "other"}
ROWS = SIZE | {"min": "rows", "max": "rows"}


@dataclass(frozen=True)
class Trainer:
    config: type[TrainerConfig]
    job: str
    """Where its `Job` class is, as `module:Class`. It is imported only by what trains or scores."""
    facts: dict[str, Any]
    """What staging pins in a sheet: `main`, `metrics`, and any `orderings` and `required_bars`."""
    narrow: Callable[[dict[str, Any], Sequence[Mapping[str, Any]]], None] = lambda metrics, configs: None
    """Edits a copy of `metrics` to what holds for runs with these configs: fewer, or with closer bounds."""
    text_metrics: tuple[str, ...] = ()
    """Those that it gives only on a dataset that has a tokenizer."""

    def facts_for(self, configs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """A config whose settings were refused is empty, and narrows nothing."""
        metrics = dict(self.facts["metrics"])
        if all(configs):
            self.narrow(metrics, configs)
        return self.facts | {"metrics": metrics}

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(self.facts["metrics"])

    def measured(self, how: str) -> tuple[str, ...]:
        """The metrics that are measured by `scoring`, in `training`, or `timed`."""
        metrics = self.facts["metrics"]
        return tuple(name for name in metrics if metrics[name].get("measured", "scoring") == how)

    def job_class(self) -> Any:
        return pkgutil.resolve_name(self.job)

    @cached_property
    def code_digest(self) -> str:
        return code_digest(self.config.__module__, self.job.partition(":")[0])
