"""Real Chromium against a real service and worker."""

import io
import re
import sys

import click
from playwright.sync_api import expect

from keepgate.canonical import sha256_hex
from keepgate.cli import demo
from tests.cli.shell import Shell
from tests.support.small import sheet_text

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
QUESTIONS = ("What does it measure?", "Can it be computed now?", "reach the bar?", "Should it run now?")
LOOK = """() => [
    document.querySelector("main").innerText,
    document.querySelectorAll(".injected").length,
    document.documentElement.scrollWidth <= innerWidth,
]"""
TRAINER = """#!{python}
import json
print({log!r})
json.dump({{"samples": [{samples!r}]}}, open("outputs/samples.json", "w"))
for step in json.load(open("run.json"))["steps"]:
    print(json.dumps({{"step": step, "metrics": {{"top1": float("nan") if step else 1}}}}), flush=True)
"""


def markup(field):
    """It would leave an attribute, a text area or a script, and then add an element."""
    return f"\"'></textarea></script><u class=injected>{field}</u>{{{{7*7}}}}" + "W" * 60


def check_page(page, path, *fields):
    """With no path, the page that is open."""
    if path:
        page.goto(path)
    else:
        page.wait_for_load_state()
    text, injected, fits = page.evaluate(LOOK)
    assert [field for field in fields if markup(field) not in text] == [], page.url
    assert (injected, fits) == (0, True), page.url


def test_from_review_through_a_typed_release_on_a_phone_to_a_verdict(lab, browse):
    prose = {"question": markup("question"), "decides": {key: markup(key) for key in ("keep", "negative")}}
    lab.author.stage(sheet_text("s", **prose))
    phrase = lab.author.stage(sheet_text("s", checkpoints=[100], **prose), markup("amendment"))["phrase"]
    lab.tokens["guest"] = lab.author.invite("s")["token"]

    reviewer = browse("guest")
    for question in QUESTIONS:
        reviewer.get_by_label(question).fill(markup(question))
    reviewer.get_by_label("FIT It goes to the owner").check()
    reviewer.get_by_role("button", name="Record the review").click()
    expect(reviewer.locator("#standing")).to_contain_text("waits for the owner's release")

    owner = browse("owner", **PHONE)
    owner.get_by_text("Place a hold").tap()
    owner.get_by_label("Name").fill("budget")
    owner.get_by_label("Reason").fill(markup("hold"))
    owner.get_by_role("button", name="Place the hold").tap()
    owner.get_by_role("link", name="Read and release s").tap()
    for typed, passphrase in (
        (markup("phrase"), "not the right one"),
        (f"{phrase} despite budget", lab.passphrase),
    ):
        assert lab.owner.sheet("s")["state"] == "fit"
        owner.get_by_label("Type release s").fill(typed)
        owner.get_by_label("Passphrase").fill(passphrase)
        with owner.expect_navigation():
            owner.get_by_role("button", name="Sign and release").tap()
        assert owner.locator(".injected").count() == 0
        if passphrase != lab.passphrase:
            expect(owner.get_by_role("alert")).to_be_in_viewport()
            expect(owner.get_by_label("Passphrase")).to_be_focused()
    expect(owner.locator("#verdict")).to_contain_text("Nothing has run")

    owner.evaluate("() => { window.neverReloaded = true }")
    lab.start_worker(pod_name=markup("pod"), card=markup("card"))
    expect(owner.locator("#verdict h2")).to_have_text("negative")
    assert owner.evaluate("() => window.neverReloaded")
    expect(owner.locator("#rules tbody [data-label=seed]")).to_have_text(["1", "2"])
    owner.locator("#curves .u-over").first.hover()
    expect(owner.locator("#curves .tip").first).to_contain_text("step 100")
    expect(owner.locator("#curves .tip").first).to_contain_text("bar beats")

    lab.owner.lift_hold("budget", lab.passphrase)
    verdict = lab.owner.ledger_head()["seq"] - 1
    entry = lab.owner.correct(verdict, markup("correction"))["seq"]
    first, second = (run["id"] for run in lab.owner.runs("s"))
    check_page(owner, "/", "pod", "card")
    check_page(owner, "/sheets/s", "question", "keep", "negative", "amendment", *QUESTIONS)
    check_page(owner, "/sheets/s/result", "question", "negative", "correction")
    check_page(owner, "/sheets", "question")
    check_page(owner, f"/runs/{first}", "pod", "card")
    expect(owner.locator(".cells svg")).to_have_count(3)
    expect(owner.locator(".sample")).to_have_count(3)
    for path in (f"/ledger/{entry}", f"/runs?q={markup('q')}&run={markup('run')}", f"/compare?run={second}"):
        check_page(owner, path)
    check_page(owner, "/ledger", "hold", "correction")
    expect(owner.locator("#check h2")).to_have_text("Verifies")
    lab.stop_workers()


def test_a_commands_markup_stays_text_and_its_nan_is_a_fault(lab, browse, tmp_path):
    program = tmp_path / "trainer"
    samples = {key: markup(key) for key in ("prompt", "text")}
    program.write_text(TRAINER.format(python=sys.executable, log=markup("log"), samples=samples))
    program.chmod(0o755)
    lab.start_worker(commands=f"mine={program}")
    trainer = {"command": "mine", "digest": sha256_hex(program.read_bytes()), "metrics": ["top1"]}
    lab.decide(sheet_text("nan", trainer=trainer, config={"batches": 2, markup("key"): markup("value")}))
    lab.stop_workers()

    page = browse("lab-a", "/sheets/nan", color_scheme="dark")
    check_page(page, None, "key", "value")
    check_page(page, "/sheets/nan/result")
    expect(page.locator("#verdict h2")).to_have_text("blocked")
    expect(page.locator("#curves canvas")).to_have_count(1)
    expect(page.locator("#curves")).to_contain_text("2 values not finite")

    page.goto("/runs?sheet=nan")
    for box in page.get_by_role("checkbox").all():
        box.press("Space")
    page.get_by_role("button", name="Compare ticked runs").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("2 runs, side by side")
    check_page(page, None, "key", "value")
    check_page(page, f"/runs/{next(lab.owner.runs('nan'))['id']}", "log", "key", "value", "prompt", "text")


def test_a_link_from_the_command_line_the_keyboard_and_the_theme(lab, browse):
    link = Shell(lab.environment("owner")).json("dashboard")["url"]
    page = browse()
    page.goto(link)
    expect(page.get_by_role("heading", level=1)).to_have_text("Inbox")
    page.wait_for_load_state()
    assert page.url == f"{lab.url}/" and page.evaluate("() => document.cookie") == ""
    again = browse()
    again.goto(link)
    expect(again.get_by_role("alert")).to_contain_text("has been used")

    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to content")).to_be_in_viewport()
    background = "() => getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.get_by_label("Switch between light and dark").press("Enter")
    page.keyboard.type("/no such sheet\n")
    expect(page.get_by_text("No sheet matches")).to_be_visible()
    assert page.evaluate(background) != light

    page.goto(lab.owner.sign_in_link("/ledger/1")["url"])
    expect(page.get_by_role("heading", level=1)).to_have_text("Entry 1")


def test_a_live_page_spares_an_open_form_and_says_when_it_is_cut_off(lab, browse):
    page = browse("owner")
    page.get_by_text("Place a hold").click()
    page.get_by_label("Name").fill("half-typed")
    lab.owner.hold("meanwhile", "none")
    lab.author.stage(sheet_text("newcomer"))
    expect(page.get_by_role("link", name="newcomer")).to_be_visible()
    expect(page.get_by_label("Name")).to_have_value("half-typed")
    page.context.set_offline(True)
    expect(page.get_by_text("not answering")).to_be_visible()


def test_a_released_sheet_that_is_amended_is_shown_anew_as_a_whole(lab, browse):
    lab.launch(sheet_text("moved", device="cuda"))
    page = browse("owner", "/sheets/moved#facts")
    lab.author.stage(sheet_text("moved", device="cuda", bars={"higher": "top1 > 99"}), "aim higher")
    expect(page.locator(".rule").first).to_have_text("top1 > 99")


def test_the_demo_ends_with_a_link_to_its_result_and_a_sheet_to_release(lab, browse, monkeypatch, capsys):
    name = lab.make_fit(sheet_text("shown"))
    monkeypatch.setattr(demo, "refusal_to_type", lambda: None)
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n"))
    with click.Context(demo.demo):
        members = lab.owner, lab.author, lab.reviewer
        demo._offer_dashboard(demo.DemoLab(lab.home, lab.owner_key, *members, None), name, "host")
    page = browse()
    page.goto(re.search(r"http://\S+", capsys.readouterr().out)[0])
    expect(page).to_have_url(f"/sheets/{name}/result")
    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_role("link", name="Read and release k16")).to_be_visible()
