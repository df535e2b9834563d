"""The dashboard on a lab that an earlier version stored."""

import re
from contextlib import closing
from types import SimpleNamespace

from keepgate_service.bootstrap import open_service
from keepgate_service.operations.backup import DATABASE
from keepgate_service.settings import Settings
from tests.dashboard.visitor import Visitor
from tests.frozen.test_frozen import frozen  # noqa: F401


def test_every_page_opens_and_gives_an_old_keep_its_standing(frozen, api):  # noqa: F811
    folder, known = frozen
    (folder / "backup" / DATABASE).rename(folder / "backup" / "keepgate.sqlite")
    with closing(open_service(Settings(home=folder / "backup"))) as service:
        api.app.state.service = service
        owner = Visitor(SimpleNamespace(http=api, tokens={"owner": known["token"]}), "owner")
        sheets = api.get("/v1/sheets", headers={"Authorization": f"Bearer {known['token']}"}).json()["items"]
        paths = ["/", "/sheets", "/runs", "/compare?run=1&run=2", "/runs/1"]
        paths += {f"/datasets/{sheet['dataset']}/board" for sheet in sheets}
        paths += [f"/sheets/{sheet['name']}{tab}" for sheet in sheets for tab in ("", "/result")]
        pages = {path: owner.read(path) for path in paths}
    assert "provisional KEEP" in pages["/sheets"]
    for path, page in pages.items():
        assert not re.search(r"(?<!provisional )(?<!Any )(?<!If )(?<!A )KEEP", page), path
