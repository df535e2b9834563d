"""One table of who may do what to a sheet in each state, held against the service and the verifier."""

import copy
from contextlib import contextmanager

import pytest
from sqlalchemy import event

from keepgate.ledger import Kind
from keepgate.verify.ledger import VerifyError, verify_ledger
from keepgate_service.states import SheetState
from tests.support.desk import PASSPHRASE, ok
from tests.support.ledgers import Ledger

# The sheet is lab-a's, and lab-a has invited `guest` to review it.
ACTORS = ("owner", "lab-a", "lab-b", "guest", "viewer", "pod-1")
UNSTARTED = ("staged", "fit", "not_fit", "released")
STATES = [*SheetState, "failed"]
"""`failed` is a decided sheet with a run that used every attempt."""

ALLOWED = {
    "amend": (UNSTARTED, ["lab-a"]),
    "withdraw": (UNSTARTED, ["lab-a"]),
    "invite": (UNSTARTED, ["lab-a", "lab-b"]),
    "find_fit": (["staged", "fit", "released"], ["lab-b", "guest"]),
    "find_not_fit": (["staged", "fit", "released"], ["lab-b", "guest"]),
    "release": (["fit"], ["owner"]),
    "revoke": (["released"], ["owner"]),
    "claim": (["released", "running", "confirming"], ["pod-1"]),
    "stop": (["running", "confirming"], ["owner"]),
    "retry": (["failed"], ["owner"]),
    "tag": (STATES, ["owner"]),
    "correct": (STATES, ["owner", "lab-a"]),
}
FRESH = {"fresh": {"holds": "top1 > unigram.top1 + noise"}}


def allowed_in(state):
    return {
        (action, actor) for action, (states, actors) in ALLOWED.items() if state in states for actor in actors
    }


class OnService:
    def __init__(self, desk, state):
        self.desk, self.keys = desk, FRESH if state == "confirming" else {}
        self.phrase = ok(desk.stage(**self.keys))["phrase"]
        self.entry = desk.get("ledger/head")["seq"]
        desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites"))["token"]
        desk.tokens["first"] = ok(desk.post("lab-a", "sheets/s/invites"))["token"]
        self.pod = desk.pod(most_runs=1 if state == "running" else 2)
        if state == "withdrawn":
            ok(self.withdraw("lab-a"))
        elif state != "staged":
            ok(desk.review(member="first", verdict="NOT_FIT" if state == "not_fit" else "FIT"))
        if state in ("released", "running", "confirming", "decided", "failed"):
            ok(desk.release())
        if state == "running":
            self.pod.claim()
        elif state == "failed":
            for _ in range(3):
                ok(self.pod.each(self.pod.claim(), end={"outcome": "error"}))
        elif state in ("confirming", "decided"):
            ok(self.pod.finish(self.pod.claim()))
        assert desk.sheet()["state"] == state.replace("failed", "decided")

    def allows(self, action, actor):
        with self._undone():
            response = getattr(self, action)(actor)
        assert response.status_code in (200, 201, 204, 403, 409), response.text
        return response.is_success and response.content not in (b"", b"null")

    @contextmanager
    def _undone(self):
        def roll_back(connection):
            connection.connection.rollback()

        event.listen(self.desk.service.engine, "commit", roll_back)
        yield
        event.remove(self.desk.service.engine, "commit", roll_back)

    def _post(self, actor, step, **body):
        return self.desk.post(actor, f"sheets/s/{step}", **body)

    def amend(self, actor):
        return self.desk.stage(member=actor, reason="A wider band.", noise=5, **self.keys)

    def withdraw(self, actor):
        return self._post(actor, "withdraw")

    def invite(self, actor):
        return self._post(actor, "invites")

    def find_fit(self, actor):
        return self.desk.review(member=actor)

    def find_not_fit(self, actor):
        return self.desk.review(member=actor, verdict="NOT_FIT")

    def release(self, actor):
        return self._post(actor, "release", phrase=self.phrase, passphrase=PASSPHRASE)

    def revoke(self, actor):
        return self._post(actor, "revoke")

    def claim(self, actor):
        return self.desk.post(actor, "claims", id="0" * 32, pod=self.pod.id)

    def stop(self, actor):
        return self._post(actor, "stop")

    def retry(self, actor):
        return self._post(actor, "retry", passphrase=PASSPHRASE)

    def tag(self, actor):
        return self._post(actor, "tags", tags=["big"])

    def correct(self, actor):
        return self.desk.post(actor, "ledger/corrections", entry=self.entry, text="A note.")


class OnVerifier:
    """Each action writes what the service would have written, had its gate let the action through."""

    def __init__(self, state):
        self.state, self.keys = state, FRESH if state == "confirming" else {}
        ledger = self.ledger = Ledger().add(Kind.MEMBER_ADDED, "owner", None, name="viewer", role="viewer")
        ledger.stage(**self.keys)
        self.entry = {"entry": len(ledger.lines), "hash": ledger.head}
        ledger.note(Kind.REVIEWER_INVITED, "lab-a", name="guest")
        ledger.note(Kind.REVIEWER_INVITED, "lab-a", name="first")
        # What a forger would have to go on where there is no review or release.
        ledger.fit = ledger.head
        unreleased = copy.copy(ledger)
        unreleased.lines = []
        unreleased.release()
        ledger.terms, ledger.signed = unreleased.terms, unreleased.signed
        ledger.runs, ledger.attempts = unreleased.runs, unreleased.attempts
        if state == "withdrawn":
            ledger.note(Kind.WITHDRAWN, "lab-a")
        elif state != "staged":
            ledger.review("NOT_FIT" if state == "not_fit" else "FIT", "first", invited_by="lab-a")
        if state in ("released", "running", "confirming", "decided", "failed"):
            ledger.release()
        if state == "running":
            ledger.claim(0)
        elif state == "failed":
            ledger.claim().record(status="failed", steps=[0]).decide()
        elif state == "confirming":
            ledger.claim().record()
        elif state == "decided":
            ledger.claim().record().decide()
        verify_ledger(ledger.lines)

    def allows(self, action, actor):
        ledger = copy.copy(self.ledger)
        ledger.lines, ledger.revisions = [*ledger.lines], {**ledger.revisions}
        ledger.attempts = copy.deepcopy(ledger.attempts)
        getattr(self, action)(ledger, actor)
        try:
            verify_ledger(ledger.lines)
        except VerifyError as error:
            assert str(error).startswith(f"line {len(ledger.lines)},")
            assert "such an entry holds" not in str(error)
            return False
        return True

    def amend(self, ledger, actor):
        ledger.stage(by=actor, noise=5, **self.keys)

    def withdraw(self, ledger, actor):
        ledger.note(Kind.WITHDRAWN, actor)

    def invite(self, ledger, actor):
        ledger.note(Kind.REVIEWER_INVITED, actor, name="another")

    def find_fit(self, ledger, actor, verdict="FIT"):
        ledger.review(verdict, actor, invited_by="lab-a" if actor == "guest" else None)

    def find_not_fit(self, ledger, actor):
        self.find_fit(ledger, actor, "NOT_FIT")

    def release(self, ledger, actor):
        ledger.release(by=actor)

    def revoke(self, ledger, actor):
        ledger.revoke(by=actor)

    def claim(self, ledger, actor):
        ledger.claim(1, kind="confirm" if self.state == "confirming" else "train", by=actor)

    def stop(self, ledger, actor):
        ledger.note(Kind.STOPPED, actor, runs=[] if self.state == "confirming" else [0, 1])

    def retry(self, ledger, actor):
        ledger.retry(0, by=actor)

    def tag(self, ledger, actor):
        ledger.note(Kind.TAGGED, actor, tags=["big"])

    def correct(self, ledger, actor):
        ledger.note(Kind.CORRECTION, actor, **self.entry, text="A note.")


def allowed_by(side):
    return {(action, actor) for action in ALLOWED for actor in ACTORS if side.allows(action, actor)}


@pytest.mark.parametrize("state", STATES)
def test_the_service_allows_just_what_the_table_does(desk, state):
    assert allowed_by(OnService(desk, state)) == allowed_in(state)


@pytest.mark.parametrize("state", STATES)
def test_the_verifier_allows_just_what_the_table_does(state):
    assert allowed_by(OnVerifier(state)) == allowed_in(state)
