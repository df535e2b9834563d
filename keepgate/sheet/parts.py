"""The parts of a staged sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import Field

from keepgate.sheet.facts import Frozen, TrainerFacts

PYTHON_VERSION = r"3\.\d{1,2}"
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Verdict = Literal["KEEP", "blocked", "inconclusive", "diagnostic_stop", "negative", "measured"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""A sheet's verdict is the first of these that one of its arms has."""
OutcomeVerdict = Literal["inconclusive", "negative", "measured"]
Section = Literal["checks", "power", "stops", "bars", "fresh_checks", "fresh"]
SECTIONS: tuple[Section, ...] = get_args(Section)
RuleGroup = Section | Literal["outcomes"]
RULE_GROUPS: tuple[RuleGroup, ...] = (*SECTIONS, "outcomes")
ON_SLICE: tuple[Section, ...] = ("fresh_checks", "fresh")
SINGULAR = {
    "checks": "check",
    "power": "power rule",
    "stops": "stop rule",
    "bars": "bar",
    "fresh_checks": "fresh check",
    "fresh": "fresh rule",
    "outcomes": "outcome",
}


class Draw(Frozen):
    draw: int


class SeedsFrom(Frozen):
    """The seeds of an earlier sheet, which the release pins."""

    sheet: str
    count: int


def count_seeds(seeds: tuple[int, ...] | Draw | SeedsFrom) -> int:
    return len(seeds) if isinstance(seeds, tuple) else seeds.draw if isinstance(seeds, Draw) else seeds.count


class EarlierControl(Frozen):
    """An arm of an earlier sheet, whose records the release pins."""

    sheet: str
    arm: str
    facts: TrainerFacts | None
    """None where that sheet is not at hand."""


def paired_seeds(ours: Sequence[int], theirs: Sequence[int]) -> dict[int, int]:
    """The earlier control's seed that stands against each of ours: the same, or else the next in order."""
    spare = iter(sorted(set(theirs).difference(ours)))
    shared = set(theirs).intersection(ours)
    pairs = ((seed, seed if seed in shared else next(spare, None)) for seed in sorted(ours))
    return {seed: other for seed, other in pairs if other is not None}


class Bar(Frozen):
    rule: str
    arms: tuple[str, ...]


class Outcome(Frozen):
    label: str
    when: str | None
    """None for a last label that an arm has if it has no other."""
    verdict: OutcomeVerdict | None = None


class Cost(Frozen):
    gpu_minutes: Decimal
    usd: Decimal


class Decides(Frozen):
    keep: str | None
    negative: str | None
    measured: str | None = None

    @property
    def by_verdict(self) -> dict[str, str]:
        given = {"KEEP": self.keep, "negative": self.negative, "measured": self.measured}
        return {verdict: text for verdict, text in given.items() if text}


class After(Frozen):
    sheet: str
    verdict: Verdict | None
    outcome: str | None = None

    @property
    def wanted(self) -> str:
        parts = (
            self.verdict and f"the verdict {self.verdict}",
            self.outcome and f"the outcome {self.outcome}",
        )
        return " with ".join(filter(None, parts))

    def is_met(self, verdict: str | None, outcome: str | None) -> bool:
        return self.verdict in (None, verdict) and self.outcome in (None, outcome)


class CodePins(Frozen):
    """What a lab's folder came to when its sheet was staged. Each digest is a file that the lab uploaded."""

    archive: Sha256
    lock: Sha256 | None = None
    """None if the code has no dependencies."""
    python: Annotated[str, Field(pattern=f"^{PYTHON_VERSION}$")]
    weights: dict[str, Sha256] = {}  # noqa: RUF012

    @property
    def files(self) -> set[str]:
        return {self.archive, *filter(None, [self.lock]), *self.weights.values()}


class LabCode(CodePins):
    train: tuple[str, ...]
    predict: tuple[str, ...]
    program: Sha256 | None = None
    """A digest that leaves out notes and logs, by which a repeat is known. Older sheets have none."""


class Start(NamedTuple):
    """The earlier arm whose models an arm starts from: at a checkpoint, or with no `step` its final ones."""

    sheet: str
    arm: str
    step: int | None = None

    def __str__(self) -> str:
        return f"arm {self.arm} of {self.sheet}" + ("" if self.step is None else f" at step {self.step}")


@dataclass(frozen=True)
class Arm:
    name: str
    trainer: str
    code_digest: str
    config: dict[str, Any]
    control: bool
    checkpoints: tuple[int, ...]
    start: Start | None

    @property
    def counts_steps(self) -> bool:
        """If not, whatever its runs report last is recorded as step 0."""
        return "batches" in self.config

    @cached_property
    def last_step(self) -> int:
        return int(self.config.get("batches", 0))

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """Every step at which a run is scored."""
        last = self.last_step
        return (0, *(step for step in self.checkpoints if 0 < step < last), last) if last else (0,)

    @property
    def model_steps(self) -> tuple[int, ...]:
        """The steps before the last at which the model is stored."""
        return tuple(step for step in self.checkpoints if step < self.last_step)
