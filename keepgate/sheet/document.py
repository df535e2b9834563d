"""The keys of a sheet as a lab writes it. The descriptions are what an editor shows."""

import re
import shlex
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from keepgate.sheet.facts import Frozen
from keepgate.sheet.limits import MAX_CHECKPOINTS, MAX_NAME, MAX_RUNS, MAX_SEED, MAX_TEXT
from keepgate.sheet.model import DEFAULT_ALPHA
from keepgate.sheet.parts import OutcomeVerdict, Verdict
from keepgate.wording import brief
from keepgate_kernels.settings import SettingError

ARM_NAME = r"\w[\w.-]*"


def _matching(pattern: str, what: str, suggestion: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise SettingError(f"`{brief(text)}` is not {what}", suggestion)
        return text

    return AfterValidator(check)


Short = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
Slug = Annotated[
    Short, _matching(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "a slug", "use a to z, digits, `-`, `_` and `.`")
]
MetricName = Annotated[
    Short,
    _matching(
        r"[^`\[\]\x00-\x1f\x7f-\x9f]+",
        "a name that a rule can read",
        "leave out backticks and square brackets",
    ),
]
Digest = Annotated[
    str,
    _matching("(sha256:)?[0-9a-fA-F]{64}", "a SHA-256 digest", "copy the 64 hex digits that the worker logs"),
    AfterValidator(lambda digest: digest.removeprefix("sha256:").lower()),
]
Amount = Annotated[Decimal, Field(ge=0, le=10**9)]
Rules = dict[str, str]


class DeclaredMetric(Frozen):
    min: Decimal | None = Field(None, description="A value below this blocks the verdict.")
    max: Decimal | Literal["rows"] | None = Field(None, description="A value above this blocks the verdict.")
    better: Literal["higher", "lower"] | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min is not None and isinstance(self.max, Decimal) and self.min > self.max:
            raise SettingError("`min` is above `max`", "swap them")
        return self


Metrics = (
    Annotated[tuple[MetricName, ...], Field(min_length=1, max_length=256)]
    | Annotated[dict[MetricName, DeclaredMetric | None], Field(min_length=1, max_length=256)]
)


class Command(Frozen):
    command: Slug = Field(description="The name under which a worker's operator registered it.")
    digest: Digest = Field(description="The command's digest; no other build will run this sheet.")
    metrics: Metrics = Field(
        description="What it reports, as a list or with ranges. The first is the main one."
    )


QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


def _words(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError:
        raise SettingError("a quotation mark is not closed", "close it") from None
    if not words or re.search("[();<>|&]", QUOTED.sub("", command)) or re.match(r"\w+=", words[0]):
        raise SettingError(
            "this runs one program, with no shell", "put anything more in a script, and run that"
        )
    return command


CommandLine = Annotated[Text, AfterValidator(_words)]


class Code(Frozen):
    code: Text = Field(description="The folder of the lab's code, as a path from this file.")
    train: CommandLine = Field(description="The command that trains, such as `python train.py`.")
    predict: CommandLine = Field(description="The command that predicts from what `train` left.")
    metrics: Metrics | None = Field(
        None, description="Curves that `train` reports. Keepgate does the scoring."
    )
    weights: dict[Slug, Text] = Field(
        {}, max_length=64, description="Pretrained files by name: each a path, or an uploaded file's SHA-256."
    )


class SeedChoice(Frozen):
    draw: int | None = Field(None, ge=1, le=MAX_RUNS, description="How many seeds to draw at release.")
    sheet: Slug | None = Field(None, alias="from", description="An earlier sheet whose seeds to take.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.draw) == bool(self.sheet):
            raise SettingError("this needs one of `draw` and `from`", "write {draw: N} or {from: SHEET}")
        return self


class EarlierControlKeys(Frozen):
    sheet: Slug
    arm: Short
    name: Short | None = Field(None, alias="as", description="Its name in rules; by default the arm's own.")


class LimitedBar(Frozen):
    rule: str
    arms: tuple[str, ...] | None = Field(None, min_length=1, description="The arms that it applies to.")


class LabelledOutcome(Frozen):
    label: Short
    when: str | None = Field(None, description="Leave it out of the last, for arms that have no other label.")
    verdict: OutcomeVerdict | None = Field(
        None, description="The verdict of an arm that has it and cannot KEEP."
    )


class Estimate(Frozen):
    gpu_minutes: Amount
    usd: Amount


class Consequences(Frozen):
    keep: Text | None = Field(None, description="What follows from a KEEP.")
    negative: Text | None = Field(None, description="What follows from a negative.")
    measured: Text | None = Field(None, description="What follows from the verdict `measured`.")


class Prerequisite(Frozen):
    sheet: Slug
    verdict: Verdict | None = None
    outcome: Short | None = Field(None, description="One of the labels in that sheet's `outcomes`.")

    @model_validator(mode="after")
    def _waits(self) -> Self:
        if not (self.verdict or self.outcome):
            raise SettingError("this does not say what to wait for", "add `verdict` or `outcome`")
        return self


class Document(Frozen):
    """A Keepgate sheet: what will run, and what would count as success."""

    format: Literal[1] = Field(description="The version of the sheet format.")
    name: Slug = Field(description="The sheet's name.")
    question: Text = Field(description="What the run is for.")
    trainer: Command | str = Field(
        description="A built-in trainer, a lab's code, or a command that workers registered."
    )
    dataset: Short = Field(description="A dataset's name.")
    device: Literal["cuda", "host"] = Field(
        "cuda", description="A built-in trainer on `host` is a rehearsal."
    )
    config: dict[str, Any] = Field({}, description="Settings that the arms share.")
    arms: dict[str, Any] = Field({}, min_length=1, description="Each arm's overrides of `config`.")
    grid: dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]] = Field(
        {}, description="Settings and their values: each arm runs once for every combination."
    )
    seeds: (
        Annotated[tuple[Annotated[int, Field(ge=0, le=MAX_SEED)], ...], Field(min_length=1)] | SeedChoice
    ) = Field((1,), description="A list, {draw: N} to have them drawn at release, or {from: SHEET}.")
    deterministic: bool = Field(False, description="Whether the seeds must give the same results.")
    controls: tuple[str | EarlierControlKeys, ...] = Field(
        (), min_length=1, description="Baselines, arms, or arms of earlier sheets."
    )
    checkpoints: tuple[Annotated[int, Field(ge=0)], ...] = Field(
        (),
        max_length=MAX_CHECKPOINTS,
        description="Steps at which to score, store the model and apply `stops`.",
    )
    alpha: Decimal = Field(
        DEFAULT_ALPHA,
        ge=Decimal("0.000001"),
        le=Decimal("0.5"),
        description="The chance that any arm passes its `beats` with no real effect.",
    )
    noise: str | None = Field(None, description="The noise band, for rules that read it.")
    let: Rules = Field({}, description="Named values for other rules.")
    checks: Rules = Field({}, description="Rules that hold if the instrument works.")
    power: Rules = Field({}, description="Rules that hold if the test could decide.")
    stops: Rules = Field({}, description="Rules that end a run at a checkpoint.")
    bars: dict[str, str | LimitedBar] = Field({}, description="Rules that must hold on every seed.")
    fresh: Rules = Field({}, description="Rules that must hold on a sealed slice.")
    fresh_checks: Rules = Field({}, description="Rules that hold if the instrument works on the slice.")
    outcomes: tuple[LabelledOutcome, ...] = Field((), description="Labels; the first that holds is recorded.")
    cost: Estimate = Field(description="An estimate, never a reason to cancel a run.")
    decides: Consequences = Field(Consequences(), description="What follows from each result.")
    tags: tuple[Slug, ...] = Field((), max_length=64, description="What the owner's holds apply to.")
    extends: Slug | None = Field(None, description="A sheet whose keys to take, except those given here.")
    parent: Slug | None = Field(None, description="The sheet that this one follows from.")
    after: Prerequisite | None = Field(None, description="A result that must be on record before release.")


class CodeDocument(Document):
    """A sheet that brings its own code."""

    trainer: Code  # type: ignore[assignment]
