"""What the fitness report can find."""

from typing import Literal

from keepgate.sheet.facts import Frozen
from keepgate.sheet.parts import RuleGroup

FindingKind = Literal[
    "cannot_be_met",
    "cannot_be_missed",
    "float_scores_alone",
    "perfect_model_misses",
    "no_hits_passes",
    "within_noise",
    "cannot_decide",
    "one_seed",
    "few_documents",
    "same_arms",
    "ran_before",
    "rejected_before",
    "not_examined",
    "dataset",
]


class Finding(Frozen):
    kind: FindingKind
    message: str
    advice: str
    refuses: bool = False
    arms: tuple[str, ...] = ()
    section: RuleGroup | None = None
    bar: str | None = None
    """The name of the rule that it is about, in `section`."""

    def __str__(self) -> str:
        return f"{self.message}; {self.advice}"
