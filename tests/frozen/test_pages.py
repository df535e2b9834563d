"""The dashboard on a lab that an earlier version stored."""

import re

from tests.dashboard.visitor import Visitor


def test_every_page_opens_and_gives_an_old_keep_its_standing(old_desk):
    owner, sheets = Visitor(old_desk, "owner"), old_desk.get("sheets")["items"]
    paths = ["/", "/sheets", "/runs", "/compare?run=1&run=2", "/runs/1"]
    paths += {f"/datasets/{sheet['dataset']}/board" for sheet in sheets}
    paths += [f"/sheets/{sheet['name']}{tab}" for sheet in sheets for tab in ("", "/result")]
    pages = {path: owner.read(path) for path in paths}
    assert "provisional KEEP" in pages["/sheets"]
    assert not any("No scores yet" in page for page in pages.values())
    for path, page in pages.items():
        assert not re.search(r"(?<!provisional )(?<!Any )(?<!If )(?<!A )KEEP", page), path
