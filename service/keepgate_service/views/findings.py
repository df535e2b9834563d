"""A sheet's fitness report as it stands now: what staging found, and what other sheets' history adds."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import bindparam, select

from keepgate.fitness.findings import Finding
from keepgate.fitness.outlook import Outlook, outlook
from keepgate.manifest import read_manifest
from keepgate.wording import listed, verdict_words
from keepgate_service.context import Db
from keepgate_service.models import Run, StagedSheet
from keepgate_service.sheets.schemas import RejectionView, ReviewView
from keepgate_service.states import SheetState
from keepgate_service.store.background import background_for_caveats
from keepgate_service.store.datasets import find_dataset
from keepgate_service.store.repeats import repeats_of
from keepgate_service.store.reviews import GivenReview, rejections_of
from keepgate_service.store.sheets import definition_of
from keepgate_service.store.slices import slice_states

MOST_REPEATS_NAMED = 20

_RESULTS = (
    select(StagedSheet.name, StagedSheet.lab, StagedSheet.rehearsal, Run.arm, Run.verdict, Run.standing)
    .join(Run)
    .where(StagedSheet.name.in_(bindparam("names")), Run.arm.in_(bindparam("arms")))
    .distinct()
)


def review_view(review: GivenReview) -> ReviewView:
    row, said = review.row, asdict(review.said)
    del said["digest"]
    return ReviewView(**said, entry=review.entry, reviewer=row.reviewer, at=row.at)


def rejection_views(db: Db, sheet: StagedSheet, *, invited: bool) -> list[RejectionView]:
    """An invited reviewer must answer what was said, but does not learn whose sheet it was said of."""
    views = []
    for rejection in rejections_of(db, sheet):
        where: dict[str, Any] = {"sheet": rejection.review.row.sheet}
        if invited and rejection.lab != sheet.lab:
            where = {"sheet": None, "reviewer": "a reviewer", "invited_by": None}
        said = dict(review_view(rejection.review))
        views.append(RejectionView(**said | where, needs_answer=rejection.needs_answer))
    return views


def current_fitness(
    db: Db, sheet: StagedSheet, staged: dict[str, Any], rejections: list[RejectionView], *, invited: bool
) -> dict[str, Any]:
    # Keepgate 0.1 stored `ran_before` at staging.
    lasting = [finding for finding in staged["findings"] if finding["kind"] != "ran_before"]
    current = [*_rejected_before(sheet, rejections), *_ran_before(db, sheet, invited)]
    findings = lasting + [finding.model_dump(mode="json") for finding in current]
    found = _outlook(db, sheet) if sheet.state in (SheetState.STAGED, SheetState.FIT) else None
    return staged | {"findings": findings, "outlook": found and found.model_dump(mode="json")}


def _outlook(db: Db, sheet: StagedSheet) -> Outlook | None:
    definition, dataset = definition_of(db, sheet), find_dataset(db, sheet.dataset)
    manifest = read_manifest(dataset.manifest)
    split = manifest.sealed[0] if definition.fresh and manifest.sealed else manifest.panel
    slices_left = slice_states(db, dataset).count("sealed")
    return outlook(definition, background_for_caveats(db, definition), (split.rows, split.units), slices_left)


def _rejected_before(sheet: StagedSheet, rejections: list[RejectionView]) -> Iterator[Finding]:
    for rejection in rejections:
        where = f"revision {rejection.revision} of {rejection.sheet or "another lab's sheet"}"
        if rejection.needs_answer:
            message = f"{rejection.reviewer} found the same experiment NOT_FIT, as {where}"
            yield Finding(
                kind="rejected_before", message=message, advice="a FIT must answer that in a comment"
            )
        elif rejection.sheet != sheet.name:
            message = f"{rejection.reviewer} found the same training NOT_FIT with other bars, as {where}"
            yield Finding(kind="rejected_before", message=message, advice="see if that review still applies")


def _ran_before(db: Db, sheet: StagedSheet, invited: bool) -> Iterator[Finding]:
    repeats = repeats_of(db, sheet)
    if not (named := repeats[:MOST_REPEATS_NAMED]):
        return
    rows = db.ask(_RESULTS, names=[each.sheet for each in named], arms=list({each.arm for each in named}))
    results = {(row.name, row.arm): row for row in rows}
    for name, arm, arms in named:
        earlier = results[name, arm]
        what = f"already {'rehearsed' if earlier.rehearsal else 'ran'} the settings of {listed(arms, 6)}"
        if invited and earlier.lab != sheet.lab:
            message = f"another lab's sheet {what}"
        else:
            result = "and it has no verdict"
            if earlier.verdict:
                result = f"with the verdict {verdict_words(earlier.verdict, earlier.standing)}"
            message = f"sheet {name} {what} as {arm}, {result}"
        yield Finding(kind="ran_before", message=message, advice="say what is new", arms=tuple(arms))
    if more := len(repeats[MOST_REPEATS_NAMED:]):
        message = f"at least {more:,} more earlier arms had these settings"
        yield Finding(kind="ran_before", message=message, advice="say what is new")
