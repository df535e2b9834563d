"""A refused form comes back on its own page, and nothing that was typed is lost."""

import re

from keepgate.canonical import sha256_hex
from keepgate_service.dashboard.sessions import SESSION_LIFE
from tests.dashboard.visitor import leads_to, words
from tests.support.desk import ANSWERS, LAST, PASSPHRASE, ok, point

REVIEW = ANSWERS | {"measures": "a long answer", "verdict": "FIT", "page": "/sheets/s?read=1"}


def errors(response):
    """What is said beside each field."""
    return dict(re.findall(r'id="error-(\w+)" role="alert">(.*?)</p>', response.text))


def fail_every_attempt(desk):
    desk.launch()
    pod = desk.pod()
    for _ in range(3):
        ok(pod.each(pod.claim(), end={"outcome": "error", "reason": "out of memory"}))


def test_a_refused_step_is_open_on_the_page_that_sent_it(desk, visit):
    fail_every_attempt(desk)
    ok(desk.post("owner", "holds", name="budget", tag="all"))
    owner, wrong = visit("owner"), {"passphrase": "not the right one"}
    for action, page, title, typed, field in (
        ("/holds/budget/lift", "/", "Inbox", wrong, "passphrase"),
        ("/sheets/s/retry", "/sheets/s/result", "s: blocked", wrong, "passphrase"),
        ("/runs/1/retry", "/runs/1", "Run 1", wrong, "passphrase"),
        ("/sheets/s/tag", "/sheets/s", "s ·", {"tags": "fine b@d"}, "tags"),
        ("/holds", "/sheets/s", "s ·", {"name": "budget", "tag": "all"}, "name"),
        ("/holds", "/", "Inbox", {"name": "other", "tag": "two words"}, "tag"),
    ):
        response = owner.post(action, page=page, **typed)
        assert f"<title>{title}" in response.text and list(errors(response)) == [field], action
        assert re.findall(r'id="step(\S+)" open', response.text) == [action.replace("/", "-")]
        assert all(
            (f'value="{text}"' in response.text) == (key != "passphrase") for key, text in typed.items()
        )
        assert owner.get(leads_to(owner.get(action))).status_code == 200


def test_a_bad_filter_is_explained_beside_its_field(visit):
    viewer = visit("viewer")
    for path, field in {"/sheets?lab=a+b": "lab", "/runs?q=%00": "q", "/ledger?sheet=a+b": "sheet"}.items():
        response = viewer.get(path)
        assert list(errors(response)) == [field] and " yet" not in words(response), path


def test_a_release_of_what_was_amended_meanwhile_shows_the_diff(desk, visit):
    desk.fit()
    read = desk.sheet()
    ok(desk.stage(reason="a lower bar", noise=3))
    ok(desk.review())
    typed = {"phrase": read["phrase"], "passphrase": PASSPHRASE, "digest": read["digest"]}
    response = visit("owner").post("/sheets/s/release", page="/sheets/s?read=1", **typed)
    assert re.search("it was amended while you had it open.* noise 4 3", words(response))
    assert read["phrase"] not in response.text and desk.sheet()["state"] == "fit"


def test_a_review_outlasts_a_not_fit(desk, visit):
    ok(desk.stage())
    ok(desk.review(verdict="NOT_FIT"))
    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites"))["token"]
    response = visit("guest").post("/sheets/s/review", **REVIEW)
    assert ">a long answer</textarea>" in response.text and "once lab-a has amended" in words(response)


def test_a_review_that_is_sent_twice_is_not_said_to_be_lost(desk, visit):
    ok(desk.stage())
    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites"))["token"]
    guest = visit("guest")
    guest.post("/sheets/s/review", **REVIEW)
    page = words(guest.post("/sheets/s/review", **REVIEW))
    assert "Your review of this revision is on record" in page and "not on record" not in page
    assert len(desk.sheet()["reviews"]) == 1


def test_a_review_outlasts_its_session(desk, visit):
    ok(desk.stage())
    reviewer = visit("lab-b")
    stale = reviewer.csrf
    desk.service.ahead += SESSION_LIFE
    form = reviewer.post("/sheets/s/review", passphrase="never kept", **REVIEW)
    carried = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', form.text))
    assert carried == REVIEW and "Your session has ended" in words(form)

    signed_in = reviewer.sign_in(desk.tokens["lab-b"], "/sign-in?next=/sheets/s/review", carried)
    assert (signed_in.status_code, leads_to(signed_in)) == (307, "/sheets/s/review")
    for token in ("", stale):
        again = reviewer.post("/sheets/s/review", csrf=token, **carried)
        assert ">a long answer</textarea>" in again.text and f'value="{reviewer.csrf}"' in again.text
    assert desk.sheet()["reviews"] == []
    reviewer.post("/sheets/s/review", **carried)
    assert desk.sheet()["state"] == "fit"


def test_the_inbox_shows_what_a_hold_covers_and_who_must_amend(desk, visit):
    desk.fit(tags=["costly"])
    ok(desk.stage("rejected"))
    ok(desk.review("rejected", "NOT_FIT"))
    assert ok(desk.post("owner", "holds", name="budget", tag="Costly"))["covers"] == 1
    assert "did you mean `costly`?" in ok(desk.post("owner", "holds", name="typo", tag="cotsly"))["warning"]
    page = visit("lab-a").read("/")
    assert "held by budget" in page and "covers 1 sheet" in page and "It covers nothing" in page
    assert "Waiting for an amendment rejected" in page and "waits for lab-a to amend" in page


def test_a_fault_has_its_error_first_and_says_why_it_has_no_retry(desk, visit):
    desk.launch()
    pod, log = desk.pod(), b"a line\n" * 3000 + b"ZeroDivisionError"
    ok(pod.each(pod.claim(), [log], end={"outcome": "fault", "reason": "NaN", "log": sha256_hex(log)}))
    owner = visit("owner")
    page = owner.read("/runs/1")
    assert page.count("a line") == 99 and page.index("ZeroDivisionError") < page.index("Checkpoints")
    assert "A fault has no Retry" in page and "A fault has no Retry" in owner.read("/sheets/s/result")


def test_a_withdrawn_sheet_offers_no_review(desk, visit):
    ok(desk.stage())
    ok(desk.post("lab-a", "sheets/s/withdraw"))
    reviewer = visit("lab-b")
    assert not reviewer.forms("/sheets/s") and "can review" not in reviewer.read("/sheets/s")


def test_a_release_that_expires_unused_is_offered_again(desk, visit):
    desk.launch()
    desk.wait(desk.service.settings.release_seconds - 60)
    owner = visit("owner")
    assert "revoke" in owner.forms("/sheets/s") and "if unused" in owner.read("/sheets/s")
    desk.wait(61)
    assert "release" in owner.forms("/sheets/s") and "voided the release (expired)" in owner.read("/sheets/s")
    assert "Waiting for release s" in owner.read("/")
    refused = owner.post("/sheets/s/revoke", page="/sheets/s/result", reason="late")
    assert "Nothing was done: s: the owner has not released it" in words(refused)


def test_a_paid_pod_shows_its_price_its_cap_and_what_its_runs_cost(desk, visit):
    desk.launch(seeds=[1, 2])
    pod, owner = desk.pod(usd_per_hour="3.60"), visit("owner")
    assert "Price an hour $3.60 of $8.00" in owner.read("/")
    claim = pod.claim()
    desk.wait(20)
    ok(pod.finish(claim, seconds=20))
    spent = f"${float(desk.sheet()['usd']):.2f}"
    assert spent != "$0.00"
    assert spent in owner.read("/sheets/s/result") and spent in owner.read("/sheets")
    assert "$3.60 an hour" in owner.read("/runs/1")


def test_a_download_keeps_its_extension(desk, visit):
    desk.launch(trainer={"command": "mine", "digest": "ab" * 32, "metrics": ["top1"]})
    pod = desk.pod(trainers=[{"name": "mine", "code_digest": "ab" * 32, "most_runs": 1}])
    end = {
        "outcome": "finished",
        "model": sha256_hex(b"weights"),
        "outputs": {"model.pt": sha256_hex(b"weights")},
    }
    ok(pod.each(pod.claim(), [b"weights"], checkpoints=[point(0, 0), point(LAST, 9)], end=end))
    viewer = visit("viewer")
    for path, name in {
        "/runs/1/model": "run-1.pt",
        "/runs.csv": "runs.csv",
        "/sheets/s/file": "s.yaml",
    }.items():
        assert viewer.get(path).headers["content-disposition"] == f'attachment; filename="{name}"'
