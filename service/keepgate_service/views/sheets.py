"""What is shown of a sheet."""

from typing import Any, Literal

from pydantic import ConfigDict, Field
from sqlalchemy import ColumnElement, bindparam, func, select

from keepgate.fitness.report import FitnessReport
from keepgate.ledger import Kind
from keepgate.markdown import report_page
from keepgate.rules.explain import Judgement
from keepgate.sheet.diff import diff_sheets
from keepgate.sheet.model import Sheet, load_sheet
from keepgate.sheet.parts import Verdict
from keepgate.structs import from_json, from_text
from keepgate_service.context import Db, Service
from keepgate_service.errors import Conflict
from keepgate_service.fields import Name, Phrase
from keepgate_service.models import (
    ArmSetting,
    LedgerEntry,
    Release,
    Revision,
    Run,
    StagedSheet,
    StoredJudgement,
    Tag,
)
from keepgate_service.paging import Page, Paging, page
from keepgate_service.releases.gate import phrase_for
from keepgate_service.releases.holds import holds_over
from keepgate_service.sheets import schemas
from keepgate_service.sheets.schemas import SheetSummary, SheetView
from keepgate_service.states import SheetState
from keepgate_service.store.accounts import Caller
from keepgate_service.store.arm_settings import stored_form
from keepgate_service.store.background import judgement_text, latest_judgement
from keepgate_service.store.ledger import data_of
from keepgate_service.store.reviews import built_on, given_reviews
from keepgate_service.store.sheets import (
    definition_of,
    find_revision,
    find_sheet,
    release_of,
    tags_of,
    terms_of,
)
from keepgate_service.views.attempts import attempt_rows
from keepgate_service.views.changes import since_review
from keepgate_service.views.findings import current_fitness, rejection_views, review_view
from keepgate_service.views.invited import for_invited
from keepgate_service.views.suggestions import check_filter
from keepgate_service.views.waiting import wait_of

SUMMARY = tuple(SheetSummary.model_fields)
_SUMMARIES = select(*(getattr(StagedSheet, field) for field in SUMMARY))
_REVISIONS = select(Revision).where(Revision.sheet == bindparam("name")).order_by(Revision.number)
_STATUSES = select(Run.status, func.count()).where(Run.sheet == bindparam("name")).group_by(Run.status)
_CHILDREN = select(StagedSheet.name).where(StagedSheet.parent == bindparam("name")).order_by(StagedSheet.id)
_HASH = select(LedgerEntry.hash).where(LedgerEntry.seq == bindparam("entry"))
_CORRECTIONS = (
    select(LedgerEntry.seq, LedgerEntry.line)
    .filter_by(sheet=bindparam("name"), kind=Kind.CORRECTION)
    .order_by(LedgerEntry.seq)
)


class Filter(Paging):
    """What sheets and runs can both be found by."""

    # A mistyped filter would otherwise match everything.
    model_config = ConfigDict(extra="forbid")

    lab: Name | None = None
    verdict: Verdict | None = None
    dataset: Name | None = None
    setting: list[Phrase] = Field([], max_length=16, description="`key=value`; all must hold.")
    q: Phrase | None = Field(None, description="Text in the sheet's name or question.")

    def equalities(self, *own: str) -> dict[str, Any]:
        return self.model_dump(include={"lab", "verdict", "dataset", *own}, exclude_none=True)

    def text_matches(self) -> ColumnElement[bool]:
        text = self.q or ""
        return StagedSheet.name.icontains(text, autoescape=True) | StagedSheet.question.icontains(
            text, autoescape=True
        )


class SheetFilter(Filter):
    state: SheetState | None = None
    tag: Name | None = None
    sort: (
        Literal[
            "name", "lab", "verdict", "dataset", "state", "-name", "-lab", "-verdict", "-dataset", "-state"
        ]
        | None
    ) = None


def list_sheets(db: Db, wanted: SheetFilter) -> Page[SheetSummary]:
    query = _SUMMARIES.filter_by(**wanted.equalities("state"))
    if wanted.tag:
        query = query.where(StagedSheet.name.in_(select(Tag.sheet).where(Tag.tag == wanted.tag)))
    for setting in map(stored_form, wanted.setting):
        query = query.where(
            StagedSheet.name.in_(select(ArmSetting.sheet).where(ArmSetting.setting == setting))
        )
    if wanted.q:
        query = query.where(wanted.text_matches())
    rows, cursor = page(db, query, StagedSheet.id, wanted, wanted.sort)
    if not rows:
        check_filter(db, wanted.lab, wanted.dataset, wanted.setting)
    items = [dict(zip(SUMMARY, row, strict=False)) for row in rows]
    return Page[SheetSummary](items=items, next_cursor=cursor)


def summary_of(sheet: StagedSheet) -> dict[str, Any]:
    return {field: getattr(sheet, field) for field in SUMMARY}


def judgement_of(db: Db, sheet: StagedSheet) -> StoredJudgement | None:
    """The verdict that stands. A retry reopens a sheet, which then has none."""
    return latest_judgement(db, sheet.name) if sheet.state == SheetState.DECIDED else None


def sheet_view(db: Db, sheet: StagedSheet, reader: Caller | None = None) -> SheetView:
    """A route that lets an invited reviewer in must name the `reader`."""
    invited = bool(reader and reader.sheet)
    revisions = db.peek(_REVISIONS, name=sheet.name)
    release = release_of(db, sheet.name)
    stored = judgement_of(db, sheet)
    judgement = from_text(judgement_text(db, stored), dict) if stored else None
    wait = wait_of(db, sheet)
    rejections = rejection_views(db, sheet, invited=invited)
    reviews = list(map(review_view, given_reviews(db, sheet)))
    view = SheetView(
        **summary_of(sheet),
        tags=tags_of(db, sheet.name),
        sheet=from_text(revisions[-1].canonical, dict),
        fitness=current_fitness(db, sheet, revisions[-1].fitness, rejections, invited=invited),
        revisions=revisions,
        reviews=reviews,
        since_review=since_review(revisions, reviews),
        rejections=rejections,
        builds_on={name: find_sheet(db, name).digest for name in built_on(db, sheet.name)},
        holds=holds_over(db, sheet, release),
        phrase=phrase_for(sheet),
        release=release and _release_view(release, load_sheet(revisions[-1].canonical)),
        needs=wait and wait.needs,
        waiting=wait and wait.why,
        runs=dict(db.ask(_STATUSES, name=sheet.name).all()),
        children=db.ask(_CHILDREN, name=sheet.name).scalars().all(),
        judgement=judgement,
        arms=judgement and judgement["arms"],
        bars=judgement and [rule for rule in judgement["rules"] if rule["section"] == "bars"],
    )
    return for_invited(view, definition_of(db, sheet)) if invited else view


def as_it_stands(service: Service, name: str, reader: Caller) -> SheetView:
    """A view takes longer than most changes do, so a route makes it after it gives up the write lock."""
    with service.read() as db:
        return sheet_view(db, find_sheet(db, name), reader)


def _release_view(release: Release, definition: Sheet) -> schemas.ReleaseView | None:
    try:
        terms = terms_of(release)
    except ValueError:
        return None
    return schemas.ReleaseView(
        by=release.by,
        at=release.at,
        expires=release.expires,
        used_at=release.used_at,
        waived=terms.waived,
        slice=terms.slice,
        seeds=list(definition.seeds_for(terms.nonce, terms.seeds)),
    )


def diff(db: Db, sheet: StagedSheet, old: int | None, new: int | None) -> schemas.Diff:
    """By default, what the latest amendment changed."""
    new = new or sheet.revision
    old = old or max(1, new - 1)
    before, after = (load_sheet(find_revision(db, sheet, number).canonical) for number in (old, new))
    return schemas.Diff(old=old, new=new, changes=diff_sheets(before, after))


def report(db: Db, sheet: StagedSheet, reader: Caller) -> str:
    stored, release = judgement_of(db, sheet), release_of(db, sheet.name)
    if stored is None or release is None:
        raise Conflict(f"{sheet.name} is {sheet.state}; a report needs its verdict", "undecided")
    view = sheet_view(db, sheet, reader)
    reviewers = [
        review.reviewer + (f" (invited by {review.invited_by})" if review.invited_by else "")
        for review in view.reviews
        if review.revision == sheet.revision
    ]
    provenance = {
        "Staged": f"revision {sheet.revision}, by {sheet.lab}",
        "Found FIT by": ", ".join(reviewers),
        "Released": f"{release.at:%Y-%m-%d %H:%M} UTC, by {release.by}",
        "Cost": f"{sheet.seconds:.1f} s, ${sheet.usd:.4f}",
        "Ledger": f"entry {stored.entry}, hash {db.ask(_HASH, entry=stored.entry).scalar_one()}",
    }
    for entry, line in db.ask(_CORRECTIONS, name=sheet.name):
        provenance[f"Correction (entry {entry})"] = data_of(line)["text"]
    reviews = [review for review in view.reviews if review.revision == sheet.revision and review.comment]
    return report_page(
        definition_of(db, sheet),
        from_json(view.judgement, Judgement),
        provenance,
        FitnessReport.model_validate(view.fitness),
        [review.model_dump() for review in (*view.rejections, *reviews)],
        attempt_rows(db, sheet.name, invited=bool(reader.sheet)),
    )
