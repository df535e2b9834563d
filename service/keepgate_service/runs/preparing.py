"""What is done with a worker's report before the write lock: its files are stored, and its scores read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from sqlalchemy import select

from keepgate import protocol
from keepgate.manifest import Manifest
from keepgate.protocol import RunReport
from keepgate.records import baseline_scores
from keepgate.rules.results import Scores
from keepgate.sheet.model import Sheet
from keepgate_service.context import Service
from keepgate_service.errors import Invalid
from keepgate_service.models import Run
from keepgate_service.runs import leases
from keepgate_service.runs.claims import find_claim
from keepgate_service.runs.recorded import recorded_of
from keepgate_service.runs.scores import Scorer
from keepgate_service.store.accounts import Caller
from keepgate_service.store.datasets import manifest_for, panel_baselines
from keepgate_service.store.sheets import definition_named, terms_of, used_release


@dataclass(frozen=True)
class PreparedReport:
    """All that taking a report needs from the store, fetched before the write lock."""

    definition: Sheet
    manifest: Manifest
    baselines: Mapping[str, Scores]
    missing: frozenset[str] = frozenset()
    """Files that the report names, but that were never sent."""
    scores: Mapping[int, dict[int, Scores]] = field(default_factory=dict)
    """By run and step."""


@lru_cache(maxsize=32)
def _claim_facts(service: Service, caller: Caller, claim_id: str) -> PreparedReport:
    """What every report on a claim needs. It is cached, since a claimed sheet never changes."""
    with service.read() as db:
        definition = definition_named(db, find_claim(db, caller, claim_id).sheet)
        manifest = manifest_for(db, definition.dataset)
        baselines = baseline_scores(panel_baselines(db, manifest)) if definition.stops else {}
        return PreparedReport(definition, manifest, baselines)


def _store(
    service: Service, caller: Caller, claim_id: str, files: list[bytes], named: set[str]
) -> frozenset[str]:
    """Store the files if the claim may still send any, and give those of `named` that the store lacks."""
    if files:
        with service.read() as db:
            is_wanted = leases.may_upload(db, find_claim(db, caller, claim_id))
        if is_wanted:
            named = named.difference(service.blobs.put_all(files))
    return frozenset(digest for digest in named if not service.blobs.has(digest))


def prepare(service: Service, caller: Caller, claim_id: str, report: protocol.Report) -> PreparedReport:
    """Store the report's files first, so that a record never names one that is not safely stored."""
    terms = _claim_facts(service, caller, claim_id)
    scorer = Scorer(service, terms.definition, terms.manifest, terms.manifest.panel)
    files = report.files + scorer.files_for_hits(point for part in report.runs for point in part.checkpoints)
    missing = _store(service, caller, claim_id, files, set().union(*map(files_named, report.runs)))
    scores: dict[int, dict[int, Scores]] = {part.run: {} for part in report.runs}
    for part in report.runs:
        for point in part.checkpoints:
            scores[part.run].setdefault(
                point.step, scorer.scores(point, is_stored=point.by_row not in missing)
            )
    if terms.definition.stops and terms.definition.needs_hits and not missing:
        with service.read() as db:
            recorded = recorded_of(db, list(scores))
            for run in db.scalars(select(Run).where(Run.id.in_(scores), Run.sheet == terms.definition.name)):
                scorer.count_for_stops(run.arm, run.seed, scores[run.id], recorded[run.id], terms.baselines)
    return replace(terms, missing=missing, scores=scores)


def files_named(part: RunReport) -> set[str]:
    named = [part.snapshot.digest if part.snapshot else None]
    named += [file for point in part.checkpoints for file in (point.by_row, point.model)]
    if part.end:
        named += [part.end.model, part.end.log, *part.end.outputs.values()]
    return set(filter(None, named))


def prepare_confirmation(
    service: Service, caller: Caller, claim_id: str, confirmation: protocol.Confirmation
) -> dict[int, Scores]:
    """Each run's scores on the slice, with their files safely stored."""
    terms = _claim_facts(service, caller, claim_id)
    if not (terms.definition.fresh and confirmation.scores):
        return {}
    with service.read() as db:
        split = terms.manifest.held(terms_of(used_release(db, terms.definition.name)).slice)
    scorer = Scorer(service, terms.definition, terms.manifest, split)
    files = scorer.files_for_hits(confirmation.scores)
    named = {score.by_row for score in confirmation.scores if score.by_row}
    if missing := _store(service, caller, claim_id, files, named):
        raise Invalid(f"a score names the file {min(missing)}, which was never sent", "missing_file")
    return {score.run: scorer.scores(score) for score in confirmation.scores}
