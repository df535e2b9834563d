"""The ledger's page, and the check that runs behind it."""

import sqlite3
from contextlib import closing

import pytest

from keepgate_service.dashboard import verifier
from tests.support.desk import ok
from tests.support.forking import Forked
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def never_checked(desk, visit, monkeypatch):
    """The browser's tests see the command start as it usually does."""
    monkeypatch.setattr(verifier, "Popen", Forked)
    desk.http.app.state.verifier.last = None


def checked(visitor):
    """The page, once the check that it may start is over."""
    visitor.read("/ledger")
    eventually(lambda: not visitor.http.app.state.verifier.is_working)
    page = visitor.read("/ledger")
    assert "Check again" in page
    return page


def test_the_page_answers_first_and_the_check_follows_the_head(desk, visit):
    desk.decide()
    viewer, head = visit("viewer"), desk.get("ledger/head")
    page = viewer.read("/ledger")
    assert "Checking…" in page and head["hash"] in page and "gave the verdict" in page
    assert f"Verifies The chain of {head['seq']} entries is whole" in checked(viewer)

    ok(desk.stage("later"))
    assert "1 newer entry not checked yet" in viewer.read("/ledger")
    desk.wait(3600)
    assert f"The chain of {head['seq'] + 1} entries" in checked(viewer)
    assert "cannot be read" not in viewer.read("/ledger")
    assert "staged it" not in viewer.read("/ledger?kind=verdict&sheet=")
    assert '"verdict": "KEEP"' in viewer.read(f"/ledger/{head['seq']}")


TAMPERINGS = {
    "UPDATE ledger SET line = replace(line, '\"top1\":400', '\"top1\":401')": "does not match its hash",
    "UPDATE ledger SET line = '{' WHERE kind = 'reviewed'": "does not match its hash",
    "DELETE FROM ledger WHERE kind = 'verdict'": "the tail was cut",
}


@pytest.mark.parametrize("template_lab", ["sqlite"], indirect=True)
def test_tampering_shows(desk, visit):
    desk.decide()
    viewer = visit("viewer")
    assert "Verifies" in checked(viewer)
    with closing(
        sqlite3.connect(desk.service.settings.home / "keepgate.sqlite", isolation_level=None)
    ) as file:
        triggers = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'ledger'"
        for (name,) in file.execute(triggers).fetchall():
            file.execute(f"DROP TRIGGER {name}")
        file.execute("CREATE TABLE honest AS SELECT * FROM ledger")
        for tampering, fault in TAMPERINGS.items():
            file.execute(tampering)
            viewer.post("/ledger/verify")
            page = checked(viewer)
            file.executescript("DELETE FROM ledger; INSERT INTO ledger SELECT * FROM honest")
            assert "Does not verify" in page and fault in page, tampering
