"""The code that a sheet pins: its files, and what changed in them."""

from fastapi import APIRouter, Response

from keepgate.labcode.diff import MAX_COMPARED_BYTES, as_text
from keepgate_service.dashboard.visits import Visiting
from keepgate_service.routes import code as api
from keepgate_service.routes.sheets import RevisionNumber
from keepgate_service.store.accounts import READERS
from keepgate_service.store.sheets import find_sheet
from keepgate_service.views import code as views
from keepgate_service.web import Anyone, NameInPath

router = APIRouter(prefix="/sheets/{name}/code")


@router.get("")
def code_page(caller: Anyone, visit: Visiting, name: NameInPath, revision: RevisionNumber = None) -> Response:
    """The files, and each change since the last revision or the parent."""
    code = api.get_code(visit.service, caller, name, revision)
    diff = api.get_code_diff(visit.service, caller, name, new=code.revision)
    return visit.page("code.html", name=name, code=code, diff=diff)


@router.get("/view")
def file_page(
    caller: Anyone, visit: Visiting, name: NameInPath, path: api.PathInCode, revision: RevisionNumber = None
) -> Response:
    """One file."""
    caller.require(*READERS, sheet=name)
    with visit.service.read() as db:
        sheet = find_sheet(db, name)
        content = views.code_file(db, sheet, revision, path)
    text = as_text(content) if len(content) <= MAX_COMPARED_BYTES else None
    shown = {"name": name, "path": path, "revision": revision or sheet.revision}
    return visit.page("code_file.html", **shown, text=text and text.replace("\r\n", "\n"))
