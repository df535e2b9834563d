"""The gate: every condition on a sheet's way to a GPU.

A rule gives its reason to refuse, or None. The lists at the end say which rules guard which step, in order.
They are checked under the writer lock, in the transaction that takes the step. Nothing overrides them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import bindparam, select

from keepgate.rules.for_later_sheets import label_of
from keepgate.wording import listed
from keepgate_service.context import Db
from keepgate_service.errors import Conflict, Forbidden, Refusal
from keepgate_service.models import Release, Revision, StagedSheet
from keepgate_service.releases import holds
from keepgate_service.states import UNSTARTED, SheetState
from keepgate_service.store import keys
from keepgate_service.store.accounts import Caller
from keepgate_service.store.inherited import decision_of
from keepgate_service.store.reviews import (
    GivenReview,
    Rejection,
    built_on,
    given_reviews,
    last_staged,
    rejections_of,
)
from keepgate_service.store.sheets import definition_named, definition_of, find_revision, release_of, terms_of

_AUTHORS = select(Revision.author).where(Revision.sheet == bindparam("name"))


@dataclass
class Case:
    db: Db
    sheet: StagedSheet
    caller: Caller | None = None
    typed: str = ""
    """A release's phrase up to any `despite`, or the digest that a reviewer read."""
    comment: str | None = None

    @cached_property
    def release(self) -> Release | None:
        return release_of(self.db, self.sheet.name)

    @cached_property
    def reviews(self) -> list[GivenReview]:
        return given_reviews(self.db, self.sheet)

    @property
    def fits(self) -> list[GivenReview]:
        """Every FIT on the current revision."""
        wanted = (self.sheet.revision, "FIT")
        return [each for each in self.reviews if (each.row.revision, each.row.verdict) == wanted]

    @cached_property
    def fits_in_force(self) -> list[GivenReview]:
        return [fit for fit in self.fits if not self.outdated(fit)]

    @property
    def is_signed_fit_in_force(self) -> bool:
        """Of a released sheet. A FIT that came later is not the one that the owner signed for."""
        assert self.release
        return terms_of(self.release).review in (fit.row.entry_hash for fit in self.fits_in_force)

    @cached_property
    def to_answer(self) -> list[Rejection]:
        return [rejection for rejection in rejections_of(self.db, self.sheet) if rejection.needs_answer]

    def outdated(self, fit: GivenReview) -> str | None:
        """What the FIT's reviewer cannot have taken into account."""
        for name in built_on(self.db, self.sheet.name, fit.entry):
            if last_staged(self.db, name) > fit.entry:
                return f"{name}, which it builds on, was amended after its review, so it needs another"
        # In format 1 a review could answer nothing, so what came before an upgrade stands.
        owed = {each.review.entry for each in self.to_answer if (each.review.format, fit.format) != (1, 1)}
        if not owed <= set(fit.said.answers):
            return "its review does not answer a NOT_FIT on the same experiment, so it needs another"
        return None


Rule = Callable[[Case], str | None]


def phrase_for(sheet: StagedSheet) -> str:
    return f"release {sheet.name} {sheet.digest[:8]}"


def another_labs(case: Case) -> str | None:
    if case.caller is None or case.caller.name != case.sheet.lab:
        return f"it belongs to {case.sheet.lab}, and only that lab may change it"
    return None


def own_sheet(case: Case) -> str | None:
    authors = case.db.ask(_AUTHORS, name=case.sheet.name).scalars().all()
    if case.caller is None or case.caller.name in authors:
        return "its author may not review it; ask another lab, or `keepgate sheet invite` a reviewer"
    return None


def invitation_used(case: Case) -> str | None:
    if (
        case.caller
        and case.caller.sheet
        and any(each.row.reviewer == case.caller.name for each in case.reviews)
    ):
        return "this invitation was good for one review, which has been given"
    return None


def withdrawn(case: Case) -> str | None:
    return (
        "it was withdrawn; stage a new sheet under another name"
        if case.sheet.state == SheetState.WITHDRAWN
        else None
    )


def started(case: Case) -> str | None:
    if case.sheet.state not in UNSTARTED:
        return f"its runs have started; a change or a repeat is a new sheet with `parent: {case.sheet.name}`"
    return None


def amended_since(case: Case) -> str | None:
    if not case.sheet.digest.startswith(case.typed):
        return (
            f"its digest is now {case.sheet.digest[:8]}; read revision {case.sheet.revision} and review that"
        )
    return None


def not_fit(case: Case) -> str | None:
    # By digest, so that amending away and back again does not get a second opinion.
    for review in (each.row for each in case.reviews):
        if (review.digest, review.verdict) == (case.sheet.digest, "NOT_FIT"):
            return f"{review.reviewer} found it NOT_FIT as revision {review.revision}; its lab must amend it"
    return None


def unreviewed(case: Case) -> str | None:
    return None if case.fits else f"revision {case.sheet.revision} has no FIT review yet"


def review_outdated(case: Case) -> str | None:
    return case.outdated(case.fits[-1]) if case.fits and not case.fits_in_force else None


def unanswered(case: Case) -> str | None:
    if case.to_answer and not case.comment:
        entries = listed([str(rejection.review.entry) for rejection in case.to_answer], 6)
        return (
            f"the same experiment was found NOT_FIT before (ledger entry {entries}, shown with the sheet); "
            "a FIT needs a comment that says why that no longer holds"
        )
    return None


def unexamined(case: Case) -> str | None:
    """Keepgate 0.1 staged such a sheet with a warning."""
    findings = find_revision(case.db, case.sheet, case.sheet.revision).fitness["findings"]
    if any(finding["kind"] == "not_examined" for finding in findings):
        return "its rules were too many to be examined; its lab must amend it"
    return None


def already_released(case: Case) -> str | None:
    return "it is released already" if case.release else None


def wrong_phrase(case: Case) -> str | None:
    sheet = case.sheet
    if case.typed == phrase_for(sheet):
        return None
    revisions = select(Revision.number, Revision.digest).where(Revision.sheet == sheet.name)
    for number, digest in case.db.execute(revisions):
        if case.typed == f"release {sheet.name} {digest[:8]}":
            return (
                f"it was amended since revision {number}, which that phrase is for; "
                f"`keepgate sheet diff {sheet.name}` shows what changed"
            )
    return "the phrase must be `release NAME DIGEST8`, with the first 8 hex digits of its current digest"


def too_early(case: Case) -> str | None:
    if after := definition_of(case.db, case.sheet).after:
        decision = decision_of(case.db, after.sheet)
        label = label_of(definition_named(case.db, after.sheet), decision) if decision else None
        if not (decision and after.is_met(decision.verdict, label)):
            found = f"was {decision.verdict}" if decision else "has no verdict yet"
            if decision and after.outcome:
                found += f" with the outcome {label}" if label else " with no outcome"
            return f"it comes after {after.wanted} on {after.sheet}, which {found}"
    return None


def unreleased(case: Case) -> str | None:
    return None if case.release else "the owner has not released it"


def unsigned(case: Case) -> str | None:
    signed = case.release and keys.genuine_release(case.release.signed, keys.current(case.db))
    sheet, fits = case.sheet, [review.row.entry_hash for review in case.fits]
    if not (
        signed
        and case.release
        and (signed.sheet, signed.revision, signed.digest) == (sheet.name, sheet.revision, sheet.digest)
        and (signed.nonce, signed.expires) == (case.release.nonce, case.release.expires)
        and signed.review in fits
    ):
        return "its release is not one that the owner signed; run `keepgate verify` on the ledger"
    return None


def expired(case: Case) -> str | None:
    if case.release and not case.release.used_at and case.release.expires <= case.db.now:
        return "its release expired unused; the owner may release it again"
    return None


def held(case: Case) -> str | None:
    names = [hold.name for hold in holds.holds_over(case.db, case.sheet, case.release) if hold.blocks]
    return f"it is held by {', '.join(names)}" if names else None


AMEND: list[Rule] = [another_labs, withdrawn, started]
WITHDRAW: list[Rule] = [another_labs, withdrawn, started]
INVITE: list[Rule] = [withdrawn, started]
REVIEW: list[Rule] = [own_sheet, invitation_used, withdrawn, started, amended_since, not_fit]
FIND_FIT: list[Rule] = [unanswered]
RELEASABLE: list[Rule] = [
    withdrawn,
    started,
    already_released,
    not_fit,
    unexamined,
    unreviewed,
    review_outdated,
    too_early,
]
RELEASE: list[Rule] = [*RELEASABLE, wrong_phrase]
REVOKE: list[Rule] = [withdrawn, started, unreleased]
RETRY: list[Rule] = [unreleased, unsigned]
START: list[Rule] = [withdrawn, not_fit, unreleased, expired, held, unsigned]

_ABOUT_THE_CALLER = (another_labs, own_sheet, invitation_used)


def refusal(rules: list[Rule], case: Case) -> Refusal | None:
    for rule in rules:
        if reason := rule(case):
            kind = Forbidden if rule in _ABOUT_THE_CALLER else Conflict
            return kind(reason, rule.__name__, about=case.sheet.name)
    return None


def check(rules: list[Rule], case: Case) -> None:
    if refused := refusal(rules, case):
        raise refused
