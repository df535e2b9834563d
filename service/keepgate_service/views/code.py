"""A lab's code, as its reviewer reads it."""

from functools import partial

from pydantic import BaseModel

from keepgate.labcode.diff import FileChange, Version, diff_code
from keepgate.sheet.model import load_sheet
from keepgate.sheet.parts import LabCode
from keepgate.wording import nearest
from keepgate_service.context import Db
from keepgate_service.errors import NotFound
from keepgate_service.models import StagedSheet
from keepgate_service.store import lab_code
from keepgate_service.store.accounts import Caller
from keepgate_service.store.sheets import definition_of, find_revision, sheet_named


class CodeFile(BaseModel):
    path: str
    size: int
    executable: bool
    digest: str


class CodeView(LabCode):
    revision: int
    listing: list[CodeFile]
    dependencies: list[str]


class CodeDiff(BaseModel):
    revision: int
    against: str | None
    """An earlier revision or the parent. With neither, every file is new."""
    files: list[FileChange]
    dependencies_added: list[str]
    dependencies_removed: list[str]


def _code_of(db: Db, sheet: StagedSheet, revision: int) -> LabCode | None:
    return load_sheet(find_revision(db, sheet, revision).canonical).lab_code


def required_code(db: Db, sheet: StagedSheet, revision: int | None) -> LabCode:
    if code := _code_of(db, sheet, revision or sheet.revision):
        return code
    raise NotFound(f"{sheet.name} has no code of its own; its trainer is {sheet.trainer}")


def code_view(db: Db, sheet: StagedSheet, revision: int | None) -> CodeView:
    code, blobs = required_code(db, sheet, revision), db.service.blobs
    return CodeView(
        **dict(code),
        revision=revision or sheet.revision,
        listing=[CodeFile(**vars(file)) for file in lab_code.files_in(blobs, code.archive).values()],
        dependencies=lab_code.dependencies(blobs, code.lock),
    )


def code_file(db: Db, sheet: StagedSheet, revision: int | None, path: str) -> bytes:
    archive, blobs = required_code(db, sheet, revision).archive, db.service.blobs
    if path not in (files := lab_code.files_in(blobs, archive)):
        raise NotFound(f"the code of {sheet.name} has no file {path}; {nearest(path, files)}")
    return lab_code.content_of(blobs, archive, files[path])


def code_diff(db: Db, caller: Caller, sheet: StagedSheet, old: int | None, new: int | None) -> CodeDiff:
    """From `old`; by default from the revision before, and for a first revision from the parent."""
    after, revision = required_code(db, sheet, new), new or sheet.revision
    before, against = None, None
    if old := old or revision - 1:
        before, against = _code_of(db, sheet, old), f"revision {old}"
    elif (parent := sheet.parent and sheet_named(db, sheet.parent)) and (
        parent.lab == sheet.lab or not caller.sheet
    ):
        before, against = definition_of(db, parent).lab_code, parent.name
    locks = before.lock if before else None, after.lock
    had, has = (set(lab_code.dependencies(db.service.blobs, lock)) for lock in locks)
    return CodeDiff(
        revision=revision,
        against=against if before else None,
        files=diff_code(_versions(db, before) if before else {}, _versions(db, after)),
        dependencies_added=sorted(has - had),
        dependencies_removed=sorted(had - has),
    )


def _versions(db: Db, code: LabCode) -> dict[str, Version]:
    read = partial(lab_code.content_of, db.service.blobs, code.archive)
    return {
        path: Version(file.digest, file.size, file.executable, partial(read, file))
        for path, file in lab_code.files_in(db.service.blobs, code.archive).items()
    }
