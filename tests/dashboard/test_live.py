"""In real Chromium: pages that follow the service, the keyboard alone, and a proxy in front."""

import functools

from playwright.sync_api import expect

from keepgate_kernels.trainers import TRAINERS
from tests.support.certificates import self_signed
from tests.support.lab import ANSWERS
from tests.support.servers import Nginx
from tests.support.small import sheet_text

MEASURES = "What does it measure?"


def refresh(page):
    """Moves the tab's clock on, so that the test need not wait."""
    with page.expect_response(lambda response: response.request.resource_type == "fetch"):
        page.clock.run_for(2000)


def tab_to(page, target):
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.and_(page.locator(":focus")).count():
            return
    raise AssertionError(f"Tab never reaches {target}")


def test_a_review_is_kept_through_a_not_fit_an_amendment_and_a_reload(lab, browse):
    # A rejection goes with the experiment, so this one is no other test's.
    text = functools.partial(sheet_text, config={"batches": 17})
    lab.author.stage(text("kept"))
    lab.tokens["guest"] = lab.author.invite("kept")["token"]
    page = browse("guest", "/sheets/kept", has_own_clock=True)
    page.get_by_label(MEASURES).fill("half a thought")
    lab.reviewer.review("kept", "NOT_FIT", **ANSWERS)
    refresh(page)
    expect(page.get_by_text("What you typed is not on record")).to_be_visible()
    expect(page.get_by_role("button", name="Record the review")).to_have_count(0)
    lab.author.stage(text("kept", noise=9), "wider")
    page.reload()
    expect(page.get_by_label(MEASURES)).to_have_value("half a thought")

    lab.author.stage(text("kept", noise=10), "wider still")
    refresh(page)
    expect(page.locator("#amended ins")).to_have_text("10")
    expect(page.get_by_text("whether revision 2 is a fit test")).to_be_visible()


def test_a_release_by_keyboard_alone_while_a_hold_is_lifted(lab, browse):
    phrase = lab.owner.sheet(lab.make_fit(sheet_text("typed", device="cuda", tags=["dear"])))["phrase"]
    lab.owner.hold("budget", "dear")
    page = browse("owner", "/", has_own_clock=True)
    tab_to(page, page.get_by_role("link", name="Read and release typed"))
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("Type release typed"))
    page.keyboard.type(phrase)
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.type("not the right one\n")
    expect(page.get_by_label("Passphrase")).to_be_focused()
    expect(page).to_have_url("/sheets/typed?read=1")

    page.keyboard.type(lab.passphrase[:3])
    expect(page.get_by_text("despite budget")).to_be_visible()
    lab.owner.lift_hold("budget", lab.passphrase)
    refresh(page)
    expect(page.get_by_text("budget")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_text("That is not the passphrase.")
    with page.expect_navigation():
        page.keyboard.type(f"{lab.passphrase[3:]}\n")
    expect(page).to_have_url("/sheets/typed/result")

    tab_to(page, page.get_by_text("Revoke the release"))
    page.keyboard.press("Enter")
    lab.author.withdraw("typed")
    refresh(page)
    expect(page.locator("main form")).to_have_count(0)


def test_behind_tls_and_under_a_prefix(lab, chromium, tmp_path):
    phrase = lab.owner.sheet(lab.make_fit(sheet_text("far", device="cuda")))["phrase"]
    with (
        Nginx(lab.port, "/labs/one", self_signed(tmp_path / "tls.pem")) as proxy,
        chromium.new_context(ignore_https_errors=True) as context,
    ):
        page, missed = context.new_page(), []
        page.on("response", lambda answer: answer.status == 404 and missed.append(answer.url))
        page.goto(f"{proxy.url}/sheets/far")
        page.get_by_label("Your token").fill(lab.tokens["owner"])
        page.keyboard.press("Enter")
        page.get_by_label("Type release far").fill(phrase)
        page.get_by_label("Passphrase").fill("not the right one")
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{proxy.url}/sheets/far?read=1")
        page.get_by_label("Passphrase").fill(lab.passphrase)
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{proxy.url}/sheets/far/result")
        for link in ("Ledger", "History", "Inbox"):
            with page.expect_navigation():
                page.get_by_role("link", name=link).first.click()
            addresses = page.evaluate(
                "() => [...document.querySelectorAll('a, form')].map(e => e.href ?? e.action)"
            )
            assert all(address.startswith(f"{proxy.url}/") for address in addresses)
        (cookie,) = context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/labs/one")
        page.get_by_role("button", name="Sign out").click()
        expect(page).to_have_url(f"{proxy.url}/sign-in")
        assert not missed and not context.cookies()


def test_a_verdict_takes_an_open_stop_form_away_and_ticks_outlast_a_sort(lab, browse):
    lab.launch(sheet_text("halted", config={"batches": 201}, arms={"a": {}, "b": {"kept_cells": 4}}))
    worker = lab.client("local-worker")
    offer = {"name": "discrete", "code_digest": TRAINERS["discrete"].code_digest, "most_runs": 1}
    pod = {"id": "a" * 32, "name": "idle", "card": "none", "usd_per_hour": "0", "devices": ["host"]}
    worker.request("POST", "/v1/pods", json=pod | {"trainers": [offer]})
    worker.request("POST", "/v1/claims", json={"id": "b" * 32, "pod": pod["id"]})
    worker.request("DELETE", f"/v1/pods/{pod['id']}")
    page = browse("owner", "/sheets/halted/result", has_own_clock=True)
    page.get_by_text("Stop its runs").click()
    page.get_by_label("Reason").fill("half typed")
    lab.owner.stop("halted", "from elsewhere")
    refresh(page)
    expect(page.locator("#verdict h2")).to_have_text("diagnostic_stop")
    expect(page.locator("main form")).to_have_count(0)

    page.goto("/runs?sheet=halted")
    for box in page.get_by_role("checkbox").all()[:2]:
        box.check()
    with page.expect_navigation():
        page.get_by_role("link", name="Arm", exact=True).click()
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(2)
