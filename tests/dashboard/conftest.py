import shutil
from datetime import timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from keepgate_service.dashboard.verifier import Check, Verifier
from tests.dashboard.visitor import Visitor
from tests.service.conftest import desk, template_lab  # noqa: F401
from tests.support.lab import StockedLab
from tests.support.servers import missing
from tests.support.waiting import WAIT_SECONDS

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
FEWER_PROCESSES = [
    "--in-process-gpu",
    "--enable-features=NetworkServiceInProcess2",
    "--disable-site-isolation-trials",
]


@pytest.fixture
def visit(desk):  # noqa: F811
    """Gives a member's browser, signed in; with no member, a stranger's."""
    verifier = desk.http.app.state.verifier = Verifier(desk.service)
    # It rests after a check that took long, so no page starts a process unless its test asks for that.
    now = desk.service.clock()
    verifier.last = Check(head=None, began=now - timedelta(days=1), ended=now)
    return lambda member=None: Visitor(desk, member)


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    with StockedLab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="package")
def chromium():
    """Its headless shell, if that is installed, which opens a tab with far less work."""
    if not (program := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        missing("chromium")
    expect.set_options(timeout=WAIT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET + FEWER_PROCESSES)


@pytest.fixture
def browse(chromium, lab):
    """Gives a member's tab. No tab may raise an error, break the policy, or ask another host for anything."""
    contexts, troubles = [], []

    def open_tab(member=None, path="/", has_own_clock=False, **options):
        contexts.append(chromium.new_context(base_url=lab.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and troubles.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(lab.url) or troubles.append(sent.url))
        if has_own_clock:
            page.clock.install()
        if member:
            page.request.post("/sign-in", form={"token": lab.tokens[member]}, max_redirects=0)
            page.goto(path)
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert not troubles
