"""A sheet's file as its author meant it."""

from keepgate.sheet.rewriting import rewritten
from keepgate_service.context import Db
from keepgate_service.models import StagedSheet
from keepgate_service.store.datasets import manifest_for
from keepgate_service.store.sheets import definition_of, find_revision


def written_text(db: Db, sheet: StagedSheet) -> str:
    if written := find_revision(db, sheet, sheet.revision).written:
        return written
    manifest = manifest_for(db, sheet.dataset)
    return rewritten(definition_of(db, sheet), manifest.vocabulary or 0, manifest.training.rows)
