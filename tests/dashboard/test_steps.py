"""The forms: each is offered to whom the gate would let through, and does what its route does."""

from tests.dashboard.visitor import words
from tests.support.desk import ANSWERS, PASSPHRASE, ok

ALWAYS = {"tag", "holds"}


def test_forms_follow_the_gate(desk, visit):
    visitors = [visit(member) for member in ("owner", "lab-a", "lab-b", "viewer")]

    def offered():
        return [visitor.forms("/sheets/s") - ALWAYS for visitor in visitors]

    ok(desk.stage())
    assert offered() == [set(), {"withdraw"}, {"review"}, set()]
    ok(desk.review())
    assert offered() == [{"release"}, {"withdraw"}, {"review"}, set()]
    ok(desk.release())
    assert offered() == [{"revoke"}, {"withdraw"}, {"review"}, set()]
    desk.pod().claim()
    assert offered() == [{"stop"}, set(), set(), set()]
    owner, run = visitors[0], f"/runs/{desk.runs()[0]['id']}"
    assert "has stopped" not in owner.read("/sheets/s/result") + owner.read(run)
    owner.post(f"{run}/stop", reason="")
    assert "has stopped 1 run;" in owner.read("/sheets/s/result")
    assert "has stopped it;" in owner.read(run) and not owner.forms(run)


def test_a_refused_form_keeps_what_was_typed_but_the_passphrase(desk, visit):
    read = ok(desk.stage())["digest"]
    ok(desk.stage(reason="a lower bar", noise=3))
    answers = ANSWERS | {"measures": "a long\r\nanswer", "verdict": "FIT"}
    response = visit("lab-b").post("/sheets/s/review", digest=read, **answers)
    assert response.status_code == 409 and "read revision 2" in words(response)
    assert ">a long\nanswer</textarea>" in response.text
    assert desk.sheet()["reviews"] == []

    phrase, owner = ok(desk.review())["phrase"], visit("owner")
    for typed, passphrase, why in (
        (phrase, "not the right one", "not the passphrase"),
        ("release s 00000000", PASSPHRASE, "The phrase must be"),
        (phrase, PASSPHRASE * 99, "Passphrase This is too long"),
    ):
        response = owner.post("/sheets/s/release", phrase=typed, passphrase=passphrase)
        assert why in words(response) and f'value="{typed}"' in response.text
        assert passphrase not in response.text
    assert desk.sheet()["state"] == "fit"


def test_the_owner_is_shown_not_fits_invitations_holds_and_changes(desk, visit):
    ok(desk.stage())
    ok(desk.review(verdict="NOT_FIT"))
    ok(desk.stage(reason="wider", noise=9))
    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites", name="guest"))["token"]
    ok(desk.review(member="guest"))
    owner = visit("owner")
    owner.post("/sheets/s/tag", tags="gpu, dear")
    owner.post("/holds", name="budget", tag="dear", reason="")
    owner.post("/holds", name="other", tag="cpu")
    page = owner.read("/sheets/s")
    assert "lab-b found revision 1 NOT_FIT. guest, invited by lab-a, found revision 2 FIT." in page
    assert "despite budget" in page and "despite other" not in page and "other does not apply" in page
    assert "wider noise 4 9" in page

    owner.post("/sheets/s/release", phrase=desk.sheet()["phrase"], passphrase=PASSPHRASE)
    assert "It is held by budget." in owner.read("/")
    assert owner.post("/holds/budget/lift", passphrase="not the right one").status_code == 403
    owner.post("/holds/budget/lift", passphrase=PASSPHRASE)
    assert [hold["name"] for hold in desk.get("holds")["items"]] == ["other"]
    owner.post("/sheets/s/revoke", reason="too soon")
    assert "voided the release (revoked) too soon" in owner.read("/sheets/s")
    visit("lab-a").post("/sheets/s/withdraw", reason="")
    assert desk.sheet()["state"] == "withdrawn"


def test_failed_runs_are_retried_and_stopped(desk, visit):
    desk.launch(seeds=[1, 2, 3])
    pod, owner = desk.pod(), visit("owner")
    for _ in range(3):
        ok(pod.each(pod.claim(), end={"outcome": "error", "reason": "out of memory"}))
    first = desk.runs()[0]["id"]
    assert "Every attempt failed: out of memory" in owner.read(f"/runs/{first}")
    page = owner.read("/sheets/s/result")
    assert "says nothing about the model" in page and "failed out of memory" in page
    assert "unknown on all 3" in page and "holds on 0" not in page
    assert "needs a retry" in owner.read("/") and "No verdicts yet" not in owner.read("/")

    def statuses():
        return [run["status"] for run in desk.runs()]

    owner.post(f"/runs/{first}/retry", passphrase=PASSPHRASE)
    assert statuses() == ["queued", "failed", "failed"]
    assert "No verdicts yet" in owner.read("/")
    owner.post("/sheets/s/retry", passphrase=PASSPHRASE)
    owner.post(f"/runs/{first}/stop", reason="")
    assert statuses() == ["stopped", "queued", "queued"]
    owner.post("/sheets/s/stop", reason="enough")
    page = owner.read("/sheets/s/result")
    assert "This is not a negative result" in page and "owner stopped 2 runs: enough" in page
    assert [run["reason"] for run in desk.runs()] == [
        "the owner stopped it",
        *["the owner stopped it: enough"] * 2,
    ]
    assert "the owner stopped it: enough" in owner.read(f"/runs/{first + 1}")
