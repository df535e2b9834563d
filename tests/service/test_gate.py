"""Nothing trains but what was reviewed by someone else, and released by the owner, as it stands."""

import json
import uuid
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import update

from keepgate import signing
from keepgate.protocol import Claim
from keepgate_service import models
from keepgate_service.store.sheets import find_sheet, release_of
from tests.support.desk import PASSPHRASE, code, ok, on_both_databases, together

WEEK = 7 * 24 * 3600


def nothing_trains(desk):
    pod = desk.pod()
    assert pod.claim() is None
    assert desk.get("runs")["items"] == []
    pod.leave()


def test_a_released_sheet_is_claimed_with_the_owners_signature(desk):
    assert ok(desk.stage())["state"] == "staged"
    assert ok(desk.review())["state"] == "fit"
    nothing_trains(desk)
    assert desk.wakes == []
    sheet = ok(desk.release())
    assert (sheet["state"], desk.wakes) == ("released", ["host"])
    claim = Claim.model_validate(desk.pod().claim())
    release = signing.verified_release(claim.release, claim.keys, desk.secrets["owner_key"])
    assert (release.digest, release.review) == (sheet["digest"], desk.entries("reviewed")[0]["hash"])
    assert [(run.arm, run.seed, run.attempt) for run in claim.runs] == [("a", 1, 1), ("a", 2, 1)]
    assert desk.sheet()["state"] == "running"


def test_no_release_without_another_labs_fit(desk):
    ok(desk.stage())
    assert code(desk.release()) == "unreviewed"
    assert code(desk.review(member="lab-a"), 403) == "own_sheet"
    assert code(desk.review(measures=" "), 422) == "invalid"
    assert code(desk.release()) == "unreviewed"
    nothing_trains(desk)


@pytest.mark.parametrize("before", ["stage", "fit", "launch"])
def test_not_fit_ends_the_revision(desk, before):
    getattr(desk, before)()
    assert ok(desk.review(verdict="NOT_FIT"))["state"] == "not_fit"
    assert code(desk.review()) == code(desk.release()) == "not_fit"
    assert ok(desk.stage(reason="the same again"))["state"] == "not_fit"
    nothing_trains(desk)
    ok(desk.stage(reason="answer the review", noise=5))
    assert code(desk.stage(reason="and back")) == "not_fit"
    ok(desk.review())
    assert "NOT_FIT" in [review["verdict"] for review in ok(desk.release())["reviews"]]


def test_an_amendment_voids_the_review_and_the_release(desk):
    desk.launch()
    first = desk.sheet()
    assert code(desk.stage(noise=5)) == "needs_reason"
    assert code(desk.stage(noise=5, reason="mine now", member="lab-b"), 403) == "another_labs"
    second = ok(desk.stage(noise=5, reason="a wider band"))
    assert (second["state"], second["revision"], second["release"]) == ("staged", 2, None)
    assert code(desk.release()) == "unreviewed"
    assert code(desk.review(digest=first["digest"])) == "amended_since"
    ok(desk.review(digest=second["digest"][:8]))
    assert code(desk.release(phrase=first["phrase"])) == "wrong_phrase"
    nothing_trains(desk)
    assert desk.get("sheets/s/diff")["changes"] == [{"key": "noise", "before": "4", "after": "5"}]


def test_a_release_needs_the_owner_the_phrase_and_the_passphrase(desk):
    desk.fit()
    phrase = desk.sheet()["phrase"]
    assert code(desk.post("lab-a", "sheets/s/release", phrase=phrase, passphrase=PASSPHRASE), 403)
    for wrong in [
        "",
        "release s",
        phrase[:-1],
        phrase + " now",
        phrase + " despite",
        phrase + " despite none",
    ]:
        assert code(desk.release(phrase=wrong)) == "wrong_phrase"
    assert code(desk.release(passphrase="not the passphrase"), 403) == "wrong_passphrase"
    nothing_trains(desk)
    ok(desk.release(phrase=f"  {phrase}\n"))


@pytest.mark.parametrize("forgery", ["garbage", "another key", "another sheet's"])
def test_a_release_written_into_the_database_runs_nothing(desk, forgery):
    desk.launch("other")
    desk.fit()
    sheet = desk.sheet()
    with desk.service.write() as db:
        signed = signing.SignedRelease.model_validate_json(release_of(db, "other").signed)
        review = desk.entries("reviewed")[-1]["hash"]
        ours = {"sheet": "s", "digest": sheet["digest"], "review": review, "nonce": "0" * 64}
        terms = signed.release.model_copy(update=ours)
        resigned = signing.SignedRelease(
            release=terms, signature=signing.sign(Ed25519PrivateKey.generate(), terms)
        )
        text = {"garbage": "{}", "another key": resigned.model_dump_json()}.get(
            forgery, signed.model_dump_json()
        )
        row = {"nonce": terms.nonce, "by": "owner", "at": db.now, "entry": 1, "expires": terms.expires}
        db.add(models.Release(sheet="s", signed=text, **row))
        find_sheet(db, "s").state = "released"
    ok(desk.post("owner", "sheets/other/revoke"))
    nothing_trains(desk)
    # A new passphrase must not carry the forgery over.
    ok(desk.owner("keys/change", new_passphrase="another passphrase"))
    nothing_trains(desk)
    assert "not one that the owner signed" in desk.sheet()["waiting"]


def test_a_sheet_swapped_in_the_database_runs_nothing(desk):
    desk.launch()
    with desk.service.write() as db:
        db.execute(update(models.StagedSheet).values(digest="0" * 64))
    nothing_trains(desk)


def test_a_release_is_used_once(desk):
    desk.launch()
    assert code(desk.release()) == "already_released"
    pod = desk.pod()
    claim = pod.claim()
    assert pod.claim() is None
    ok(pod.finish(claim))
    assert pod.claim() is None
    late = [desk.stage(noise=5, reason="late"), desk.review(verdict="NOT_FIT"), desk.release()]
    late += [desk.post("lab-a", "sheets/s/withdraw"), desk.post("owner", "sheets/s/revoke")]
    assert [code(response) for response in late] == ["started"] * 5
    assert len(desk.runs()) == len(desk.entries("record")) == 2


def test_a_revoked_or_expired_release_may_be_given_again(desk):
    desk.launch()
    assert ok(desk.post("owner", "sheets/s/revoke", reason="not yet"))["state"] == "fit"
    assert code(desk.post("owner", "sheets/s/revoke")) == "unreleased"
    nothing_trains(desk)
    ok(desk.release())
    desk.wait(WEEK - 60)
    assert desk.sheet()["state"] == "released"
    desk.service.ahead += timedelta(seconds=61)
    nothing_trains(desk)
    desk.wait(0)
    assert desk.sheet()["state"] == "fit"
    assert [entry["data"]["why"] for entry in desk.entries("release_voided")] == ["revoked", "expired"]
    assert desk.notes.count("s waits for release") == 2
    ok(desk.release())
    assert desk.pod().claim()


def test_withdrawal_is_final(desk):
    desk.launch()
    assert code(desk.post("lab-b", "sheets/s/withdraw"), 403) == "another_labs"
    assert ok(desk.post("lab-a", "sheets/s/withdraw", reason="a mistake"))["state"] == "withdrawn"
    again = [
        desk.review(),
        desk.release(),
        desk.stage(reason="again"),
        desk.post("lab-a", "sheets/s/invites"),
    ]
    assert [code(response) for response in again] == ["withdrawn"] * 4
    nothing_trains(desk)


def test_an_invitation_is_good_for_one_review_of_one_sheet(desk):
    ok(desk.stage())
    ok(desk.stage("other"))
    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites", name="guest"))["token"]
    assert code(desk.send("guest", "GET", "sheets/other"), 403)
    assert code(desk.review("other", member="guest"), 403)
    assert ok(desk.review(member="guest"))["reviews"][0]["invited_by"] == "lab-a"
    ok(desk.stage(noise=5, reason="once more"))
    assert code(desk.review(member="guest"), 403) == "invitation_used"


def test_a_hold_stops_earlier_releases_until_it_is_lifted(desk):
    desk.launch(tags=["big"])
    ok(desk.post("owner", "holds", name="budget", tag="Big"))
    assert code(desk.post("owner", "holds", name="budget", tag="all")) == "hold_exists"
    assert code(desk.owner("holds/budget/lift", passphrase="not the passphrase"), 403)
    nothing_trains(desk)
    assert desk.sheet()["waiting"] == "it is held by budget"
    desk.launch("untagged")
    pod = desk.pod()
    assert json.loads(pod.claim()["sheet"])["name"] == "untagged"
    desk.wakes.clear()
    ok(desk.owner("holds/budget/lift"))
    assert desk.wakes == ["host"]
    assert pod.claim()
    assert code(desk.owner("holds/budget/lift"), 404)


def test_despite_waives_only_the_holds_named_as_they_stood(desk):
    for name in ("one", "two"):
        ok(desk.post("owner", "holds", name=name, tag="all"))
    desk.fit()
    ok(desk.release(despite=" despite one"))
    nothing_trains(desk)
    ok(desk.post("owner", "sheets/s/revoke"))
    assert ok(desk.release(despite=" despite one despite two"))["release"]["waived"] == ["one", "two"]
    pod = desk.pod(most_runs=1)
    running = pod.claim()
    ok(desk.owner("holds/one/lift"))
    ok(desk.post("owner", "holds", name="one", tag="all"))
    assert pod.claim() is None
    assert ok(pod.finish(running)) == {"stop": [], "lost": []}


def test_tags_carry_over_to_revisions_and_children(desk):
    ok(desk.stage(tags=["costly"]))
    assert ok(desk.stage(reason="drop the tag"))["tags"] == ["costly"]
    desk.launch("child", parent="s")
    assert desk.sheet("child")["tags"] == ["costly"]
    ok(desk.post("owner", "sheets/s/tags", tags=["late"]))
    assert desk.sheet("child")["tags"] == ["costly", "late"]
    ok(desk.post("owner", "holds", name="pause", tag="late"))
    nothing_trains(desk)


RIVALS = {
    "amend": lambda desk, name: desk.stage(name, noise=5, reason="a race"),
    "not_fit": lambda desk, name: desk.review(name, "NOT_FIT"),
    "revoke": lambda desk, name: desk.post("owner", f"sheets/{name}/revoke"),
    "withdraw": lambda desk, name: desk.post("lab-a", f"sheets/{name}/withdraw"),
}


@on_both_databases
def test_either_a_claim_wins_or_what_would_void_its_release(desk):
    pod = desk.pod()
    for name, rival in [(f"{kind}-{n}".replace("_", "-"), RIVALS[kind]) for kind in RIVALS for n in range(2)]:
        desk.launch(name, noise=desk.get("ledger/head")["seq"])
        claim, response = together(pod.claim, lambda: rival(desk, name))  # noqa: B023
        assert response.status_code == (409 if claim else 200)
        assert len(desk.runs(name)) == (2 if claim else 0)


@on_both_databases
def test_no_claim_comes_after_the_hold_that_raced_it(desk):
    pod = desk.pod()
    desk.launch()
    claim, _ = together(pod.claim, lambda: ok(desk.post("owner", "holds", name="now", tag="all")))
    hold = desk.entries("hold_placed")[0]["seq"]
    assert [entry["seq"] < hold for entry in desk.entries("claimed")] == ([True] if claim else [])


@on_both_databases
def test_simultaneous_releases_and_claims_make_each_run_once(desk):
    desk.fit(seeds=list(range(6)))
    assert sorted(each.status_code for each in together(*[desk.release] * 6)) == [200] + [409] * 5
    pod = desk.pod(most_runs=1)
    repeated = uuid.uuid4().hex
    claims = together(*[pod.claim] * 4, *[lambda: pod.claim(repeated)] * 3)
    claims += together(*[pod.claim] * 4)
    seeds = {claim["id"]: claim["runs"][0]["seed"] for claim in claims if claim}
    assert sorted(seeds.values()) == list(range(6))
