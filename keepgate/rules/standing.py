"""A KEEP's standing: confirmed, or provisional for each thing that Keepgate could not vouch for."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Literal, Self

from pydantic import model_validator

from keepgate.sheet.beats import tests_in
from keepgate.sheet.facts import Frozen
from keepgate.sheet.model import Sheet
from keepgate.sheet.sameness import Alike, trainings
from keepgate.wording import listed, printable, tries_words

Standing = Literal["confirmed", "provisional"]
CaveatCode = Literal[
    "panel_only", "no_test", "self_reported", "code_unpinned", "seeds_seen", "repeated", "rehearsal"
]

_WORDS: dict[CaveatCode, tuple[str, str]] = {
    "panel_only": (
        "it rests on the development panel, which labs can read and have tried before",
        "add a `fresh` rule",
    ),
    "no_test": (
        "no fresh rule needs a `beats` to hold, so its chance of being luck is unknown",
        "add a `fresh` rule such as `beats(CONTROL)`",
    ),
    "self_reported": (
        "the trainer, not Keepgate, worked out a score that decides",
        "stage the code itself (`trainer: {{code: …}}`), and set bars only on scores that Keepgate works out",
    ),
    "code_unpinned": (
        "it runs a registered command, whose environment Keepgate does not hold",
        "stage the code itself (`trainer: {{code: …}}`)",
    ),
    "seeds_seen": (
        "its listed seeds have run on this data before, in {sheets}",
        "draw them, with `seeds: {{draw: N}}`, which rules out starting from an earlier sheet's models",
    ),
    "repeated": (
        "the same code and settings have already failed on a slice of this data, in {sheets}",
        "change them, or use new data",
    ),
    "rehearsal": ("it is a rehearsal on the CPU, which opens no sealed slice", "use `device: cuda`"),
}


class Caveat(Frozen):
    code: CaveatCode
    sheets: tuple[str, ...] = ()
    """The earliest sheet that gives rise to it, if it comes of history."""
    message: str = ""
    remedy: str = ""

    @model_validator(mode="after")
    def _worded(self) -> Self:
        message, remedy = (
            printable(words.format(sheets=listed(self.sheets) or "an earlier sheet"))
            for words in _WORDS[self.code]
        )
        vars(self).update(message=message, remedy=remedy)
        return self


@dataclass(frozen=True, slots=True)
class Tries:
    """What has been judged on a dataset, or on one that shares its held-out rows."""

    sheets: int = 0
    arms: int = 0
    slices: int = 0

    def plus(self, other: "Tries", times: int = 1) -> "Tries":
        return Tries(
            sheets=self.sheets + times * other.sheets,
            arms=self.arms + times * other.arms,
            slices=self.slices + times * other.slices,
        )

    def __str__(self) -> str:
        return tries_words(asdict(self))


@dataclass(frozen=True)
class Background:
    """What came before a sheet on its data."""

    tries: Tries = field(default_factory=Tries)
    seeds_seen: str | None = None
    """A sheet that ran one of this sheet's listed seeds with one of its trainers, or of its start models'."""
    failed: Mapping[str, str] = field(default_factory=dict)
    """By arm: a sheet in which the same code and settings failed on a slice."""
    data_supplied_by: tuple[str, ...] = ()


def caveats_of(sheet: Sheet, arm: str, background: Background) -> list[Caveat]:
    """Why a KEEP of this arm would be provisional. All of it is known before the arm runs."""
    applies: dict[CaveatCode, bool | str | None] = {
        "panel_only": not sheet.fresh,
        "no_test": not tests_in(sheet, arm, "fresh").is_needed,
        "self_reported": sheet.kind == "command" or _reads_self_reported(sheet, arm),
        "code_unpinned": sheet.kind == "command",
        "seeds_seen": background.seeds_seen,
        "repeated": background.failed.get(arm),
        "rehearsal": sheet.rehearsal,
    }
    return [_caveat(code, why) for code, why in applies.items() if why]


@lru_cache(maxsize=256)
def _caveat(code: CaveatCode, why: bool | str) -> Caveat:
    return Caveat(code=code, sheets=(why,) if isinstance(why, str) else ())


def _reads_self_reported(sheet: Sheet, arm: str) -> bool:
    """Whether a bar or a fresh rule reads a lab's own curve, or any score of an earlier sheet's command."""
    own, earlier = sheet.facts(arm), sheet.earlier
    for read in sheet.reads(arm, "bars", "fresh"):
        facts = earlier[read.owner].facts if read.owner in earlier else own
        if facts is None or read.owner in sheet.baselines:
            continue
        # Such as `seed`, or `wins(A)`, which name no metric.
        if facts.self_reports(read.metric if read.metric in facts.metrics else facts.main):
            return True
    return False


def failed_before(sheet: Sheet, failures: Sequence[tuple[Sheet, Sequence[str]]]) -> dict[str, str]:
    """`Background.failed`, from earlier sheets and their arms that a slice did not KEEP."""
    if not failures:
        return {}
    alike, failed = Alike(trainings(sheet)), dict[str, str]()
    for earlier, arms in failures:
        for theirs in trainings(earlier):
            for ours in alike.to(theirs) if theirs.arm in arms else ():
                failed.setdefault(ours.arm, earlier.name)
    return failed
