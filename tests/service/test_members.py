"""Tokens, roles and the owner's keys."""

import re

import pytest

from keepgate.protocol import Claim
from keepgate.signing import verified_release
from keepgate_service.store.keys import GUESS_WINDOW, MOST_GUESSES
from tests.support.desk import ANSWERS, PASSPHRASE, code, ok

NEW = "the new passphrase"
ROLES = {"owner": "owner", "lab": "lab-a", "viewer": "viewer", "worker": "pod-1", "reviewer": "guest"}
READERS = "owner lab viewer"
ROUTES = {
    f"{READERS} worker reviewer": "GET me",
    f"{READERS} worker": "GET keys",
    f"{READERS} reviewer": """GET sheets/{name}, GET sheets/{name}/diff, GET sheets/{name}/report,
        POST sign-in-links, GET sheets/{name}/code, GET sheets/{name}/code/file, GET sheets/{name}/code/diff,
        GET sheets/{name}/code/archive, GET sheets/{name}/file""",
    "owner lab worker": "PUT uploads/{digest}/{offset}, GET uploads/{digest}",
    READERS: """GET members, GET sheets, GET holds, GET inbox, GET pods, GET costs, GET datasets,
        GET datasets/{name}, GET ledger, GET ledger/head, GET ledger/export, GET runs, GET runs.csv,
        GET runs/{run}, GET runs/{run}/model, GET runs/{run}/log, GET runs/{run}/outputs/{name},
        GET runs/{run}/inputs, GET runs/{run}/inputs/{digest}, GET sheets/{name}/diff/{other},
        GET datasets/{name}/board, GET datasets/{name}/files/{digest}, GET runs/{run}/rows""",
    "owner": """POST members, DELETE members/{name}, POST members/{name}/token, POST keys/change,
        POST keys/recover, POST sheets/{name}/tags, POST sheets/{name}/release, POST sheets/{name}/revoke,
        POST sheets/{name}/stop, POST sheets/{name}/retry, POST holds, POST holds/{name}/lift,
        POST runs/{run}/stop, POST runs/{run}/retry, POST datasets/{name}/vouch""",
    "lab": """POST datasets, POST sheets, POST sheets/{name}/withdraw, POST sheets/{name}/invites,
        PUT code/{digest}""",
    "lab reviewer": "POST sheets/{name}/reviews",
    "owner lab": "POST ledger/corrections",
    "worker": """POST pods, DELETE pods/{pod}, POST pods/{pod}/heartbeat, POST claims,
        POST claims/{claim}/report, POST claims/{claim}/confirm, GET claims/{claim}/files/{digest},
        PUT claims/{claim}/files/{digest}, GET pods/{pod}/work""",
}
BODIES = {"reviews": {"verdict": "FIT", **ANSWERS}, "corrections": {"entry": 999, "text": "none"}}


def test_every_route_with_every_role(desk):
    allowed = {
        route: roles.split() for roles, routes in ROUTES.items() for route in re.split(r",\s+", routes)
    }
    paths = desk.http.get("/openapi.json").json()["paths"]
    served = {
        f"{method.upper()} {path[4:]}" for path in paths if path[:4] == "/v1/" for method in paths[path]
    }
    assert served == set(allowed)

    ok(desk.stage(member="lab-b"))
    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites"))["token"]
    desk.tokens["stranger"] = "kg_unknown"
    for route, roles in allowed.items():
        method, template = route.split()
        path = template.format(
            name="s", other="s", offset=0, run=1, digest="0" * 64, pod="0" * 32, claim="0" * 32
        )
        body = None if method == "GET" else BODIES.get(path.rpartition("/")[2], {})
        assert code(desk.http.request(method, f"/v1/{path}", json=body), 401), route
        assert code(desk.send("stranger", method, path, json=body), 401), route
        for role, member in ROLES.items():
            response = desk.send(member, method, path + "?path=x" * path.endswith("code/file"), json=body)
            refused = response.status_code == 403 and code(response, 403) == "forbidden"
            assert response.status_code < 500 and refused == (role not in roles), (route, role)


def test_workers_and_owners_are_added_only_with_the_passphrase(desk):
    for role in ("worker", "owner"):
        assert code(desk.post("owner", "members", name=f"new-{role}", role=role), 403) == "needs_passphrase"
        assert ok(desk.owner("members", name=f"new-{role}", role=role))["role"] == role
        assert code(desk.post("owner", f"members/new-{role}/token"), 403) == "needs_passphrase"
    ok(desk.post("owner", "members", name="lab-c", role="lab"))
    for name in ("lab-c", "keepgate"):
        assert code(desk.post("owner", "members", name=name, role="viewer")) == "name_taken"


def test_a_revoked_or_replaced_token_ends_at_once(desk):
    ok(desk.stage("theirs"))
    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/theirs/invites"))["token"]
    revoked = ok(desk.send("owner", "DELETE", "members/lab-a"))
    assert revoked["revoked_at"] and ok(desk.send("owner", "DELETE", "members/lab-a")) == revoked
    assert code(desk.review("theirs", member="guest"), 401)
    assert code(desk.stage(), 401)
    token = ok(desk.post("owner", "members/lab-b/token"))["token"]
    assert code(desk.stage(member="lab-b"), 401)
    desk.tokens["lab-b"] = token
    ok(desk.stage(member="lab-b"))
    assert code(desk.send("owner", "DELETE", "members/owner")) == "last_owner"


def test_no_secret_is_stored_or_echoed(desk):
    refusal = desk.post("owner", "sheets/s/release", passphrase=PASSPHRASE)
    assert code(refusal, 422) and PASSPHRASE not in refusal.text
    stored = b"".join(desk.export())
    stored += b"".join(path.read_bytes() for path in desk.service.settings.home.glob("keepgate.sqlite*"))
    for secret in (PASSPHRASE, desk.secrets["recovery_code"], *desk.tokens.values()):
        assert secret.encode() not in stored


@pytest.mark.parametrize("how", ["change", "recover"])
def test_a_new_passphrase_strands_no_pod_and_no_release(desk, how):
    desk.launch("before")
    if how == "change":
        new = ok(desk.owner("keys/change", new_passphrase=NEW))
    else:
        typed = desk.secrets["recovery_code"].lower().replace("-", " ")
        new = ok(desk.post("owner", "keys/recover", recovery_code=typed, new_passphrase=NEW))
        assert code(desk.post("owner", "keys/recover", recovery_code=typed, new_passphrase=NEW), 403)
    desk.fit("after")
    assert code(desk.release("after"), 403) == "wrong_passphrase"
    ok(desk.release("after", passphrase=NEW))
    pod = desk.pod()
    for name in ("before", "after"):
        claim = Claim.model_validate(pod.claim())
        for key in (desk.secrets["owner_key"], new["owner_key"]):
            assert verified_release(claim.release, claim.keys, key).sheet == name
    recovery_code = new["recovery_code"] or desk.secrets["recovery_code"]
    assert code(desk.post("owner", "keys/recover", recovery_code=recovery_code, new_passphrase="short"), 422)
    ok(desk.post("owner", "keys/recover", recovery_code=recovery_code, new_passphrase=PASSPHRASE))


def test_guessing_is_cut_off_for_a_while(desk):
    desk.fit()
    for _ in range(MOST_GUESSES):
        assert code(desk.release(passphrase="not the passphrase"), 403)
    assert code(desk.release(), 429)
    desk.wait(GUESS_WINDOW.seconds)
    ok(desk.release())
