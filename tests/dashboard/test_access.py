"""Sessions, roles, forged forms and headers."""

import re

from keepgate_service.dashboard.sessions import LINK_LIFE, SESSION_LIFE
from tests.dashboard.visitor import leads_to, page_routes, words
from tests.support.desk import ANSWERS, PASSPHRASE, code, ok

ROLES = {"owner": "owner", "lab": "lab-a", "viewer": "viewer", "reviewer": "guest"}
READERS = "owner lab viewer"
ROUTES = {
    f"{READERS} reviewer": """GET /, GET /sheets/{name}, GET /sheets/{name}/report, GET /sheets/{name}/code,
        GET /sheets/{name}/code/view, GET /sheets/{name}/code/file, GET /sheets/{name}/file""",
    READERS: """GET /sheets, GET /sheets/{name}/result, GET /sheets/{name}/diff, GET /board,
        GET /datasets/{name}/board, GET /datasets, GET /datasets/{name},
        GET /runs, GET /runs.csv, GET /runs/{run},
        GET /runs/{run}/model, GET /runs/{run}/log, GET /runs/{run}/outputs/{name}, GET /compare, GET /ledger,
        GET /ledger/{seq}, GET /ledger.jsonl, POST /ledger/verify""",
    "owner": """POST /holds, POST /holds/{name}/lift, POST /sheets/{name}/release, POST /sheets/{name}/revoke,
        POST /sheets/{name}/stop, POST /sheets/{name}/retry, POST /sheets/{name}/tag, POST /runs/{run}/stop,
        POST /runs/{run}/retry, POST /datasets/{name}/vouch""",
    "lab": "POST /sheets/{name}/withdraw",
    "lab reviewer": "POST /sheets/{name}/review",
}
ALLOWED = {route: roles.split() for roles, routes in ROUTES.items() for route in re.split(r",\s+", routes)}
OPEN = {"GET /sign-in", "POST /sign-in", "POST /sign-out"}


def requests():
    for route, roles in ALLOWED.items():
        method, template = route.split()
        yield method, template.format(name="s", run=1, seq=1), roles


def test_every_page_with_every_role(desk, visit):
    paths = page_routes()
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == {*ALLOWED, *OPEN}

    ok(desk.stage(member="lab-b"))
    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites"))["token"]
    visitors = {role: visit(member) for role, member in ROLES.items()}
    for method, path, roles in requests():
        stranger = visit().send(method, path, {"Authorization": f"Bearer {desk.tokens['owner']}"})
        assert stranger.status_code == 303 and leads_to(stranger).startswith("/sign-in"), path
        for role, visitor in visitors.items():
            fields = {"verdict": "FIT", **ANSWERS} if path.endswith("review") else {}
            response = visitor.get(path) if method == "GET" else visitor.post(path, **fields)
            refused = response.status_code == 403 and bool(
                re.search("needs the role|only for", response.text)
            )
            assert response.status_code < 500 and refused == (role not in roles), (path, role)
            policy = response.headers["content-security-policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
            assert not re.search("unsafe|http|\\*", policy)
            assert response.headers["cache-control"] == "no-store"
    assert visit().sign_in(desk.tokens["pod-1"]).status_code == 403


def test_an_invitation_opens_its_own_sheet_and_no_ledger(desk, visit):
    desk.decide("other")
    ok(desk.stage(parent="other"))
    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites"))["token"]
    guest = visit("guest")
    assert leads_to(guest.get("/")) == "/sheets/s"
    assert guest.get("/sheets/other").status_code == 403
    assert "Timeline" in visit("viewer").read("/sheets/s")
    assert not re.search("Timeline|Lineage", guest.read("/sheets/s"))


def test_a_form_needs_its_sessions_token_and_our_own_origin(desk, visit):
    desk.fit()
    owner, other = visit("owner"), visit("owner")
    typed = {"phrase": desk.sheet()["phrase"], "passphrase": PASSPHRASE}
    forgeries = [{"csrf": ""}, {"csrf": other.csrf}, {"csrf": "é"}]
    forgeries += [{"headers": {"Sec-Fetch-Site": site}} for site in ("cross-site", "same-site")]
    forgeries += [{"headers": {"Origin": origin}} for origin in ("http://testserver:81", "null")]
    before = desk.export()
    for path in ["/sign-out", *(path for method, path, roles in requests() if method == "POST")]:
        for forgery in forgeries:
            response = owner.post(path, **typed, **forgery)
            assert response.status_code == 403, (path, forgery)
            assert "nothing was done" in response.text.lower() or path.endswith("withdraw")
    assert desk.export() == before
    assert owner.post("/sheets/s/release", {"Origin": "http://testserver"}, **typed).status_code == 303
    assert desk.sheet()["state"] == "released"

    response = visit().sign_in(desk.tokens["lab-a"], headers={"Sec-Fetch-Site": "cross-site"})
    assert response.status_code == 403 and "set-cookie" not in response.headers


def test_the_cookie_is_no_token_and_is_hidden_from_scripts(desk, visit):
    owner = visit()
    cookie = owner.sign_in(f" {desk.tokens['owner']}\n").headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    assert desk.tokens["owner"] not in cookie
    secret = owner.cookie.partition("=")[2]
    assert code(owner.get("/v1/me"), 401)
    assert code(owner.send("GET", "/v1/me", {"Authorization": f"Bearer {secret}"}), 401)
    assert visit().sign_in(secret).status_code == 401
    assert code(owner.get("/v1/nothing"), 404)

    proxied = {"Origin": "https://testserver"}
    assert "Secure" in visit().sign_in(desk.tokens["owner"], headers=proxied).headers["set-cookie"]


def test_a_session_ends_with_sign_out_with_its_token_and_with_time(desk, visit):
    left, replaced, revoked, old = map(visit, ("owner", "lab-a", "lab-b", "owner"))
    left.post("/sign-out")
    ok(desk.post("owner", "members/lab-a/token"))
    ok(desk.send("owner", "DELETE", "members/lab-b"))
    assert [each.get("/").status_code for each in (left, replaced, revoked, old)] == [303, 303, 303, 200]
    desk.service.ahead += SESSION_LIFE
    assert old.get("/").status_code == 303


def test_a_link_signs_in_once_and_soon(desk, visit):
    first, second = (ok(desk.post("lab-a", "sign-in-links"))["path"].split("#")[1] for _ in range(2))
    browser = visit()
    browser.cookie = f"keepgate={first}"
    assert browser.get("/").status_code == 303
    browser.cookie = ""
    browser.sign_in(first)
    assert "with the role lab" in browser.get("/").text
    assert "has been used or has expired" in words(visit().sign_in(first))
    desk.service.ahead += LINK_LIFE
    assert visit().sign_in(second).status_code == 401


def test_signing_in_returns_to_the_page_but_never_to_another_site(desk, visit):
    form = leads_to(visit().get("/runs?lab=lab-a&q=x"))
    assert leads_to(visit().sign_in(desk.tokens["viewer"], form)) == "/runs?lab=lab-a&q=x"
    for elsewhere in (
        "//elsewhere.test",
        "/\\elsewhere.test",
        "https://elsewhere.test",
        "/\t/elsewhere.test",
    ):
        assert leads_to(visit().sign_in(desk.tokens["viewer"], params={"next": elsewhere})) == "/"
