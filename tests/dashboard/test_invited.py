"""An invited reviewer learns nothing of the lab beyond its sheet, on any route of API or dashboard."""

import re

from keepgate_service.datasets.adding import register
from tests.dashboard.visitor import page_routes
from tests.service.datasets.corpus import prepared
from tests.support.desk import ANSWERS, ROWS, TEXT, ok

# Whatever is not the guest's to know has this in its name or text.
SECRET = "hush"


def everything(desk, guest):
    """All that the guest is told, as it asks every route about its sheet and about another."""
    bearer, told = {"Authorization": f"Bearer {desk.tokens['guest']}"}, []
    for paths, headers in ((desk.http.app.openapi()["paths"], bearer), (page_routes(), {})):
        for template, methods in paths.items():
            for method in methods if "sign" not in template else ():
                for name in ("s", "earlier"):
                    path = re.sub(r"{\w+}", "1", template.replace("{name}", name))
                    form = {"data": {"csrf": guest.csrf}} if method == "post" and not headers else {}
                    response = guest.send(method, path, headers, **form)
                    assert response.status_code < 500, path
                    assert name == "s" or "{name}" not in template or response.status_code in (403, 422), path
                    told.append((f"{method} {path}", response.text))
    return told


def assert_no_leak(told):
    for route, text in told:
        leak = re.search(f"(?:{SECRET}|was inconclusive|verdict negative).{{0,60}}", text)
        assert not leak, route


def test_no_route_tells_an_invited_reviewer_of_other_labs_work(desk, visit):
    other = f"lab-{SECRET}"
    desk.tokens[other] = ok(desk.owner("members", name=other, role="lab"))["token"]
    # The same text again has the same panel, so that lab too has supplied this sheet's data.
    register(
        desk.service, other, f"{SECRET}-data", prepared(desk, {"a.txt": TEXT}, vocabulary=400, rows=ROWS)
    )
    desk.decide(f"{SECRET}-ran", top1=0, member=other, noise=5)
    ok(desk.stage(f"{SECRET}-rejected", member=other))
    ok(desk.review(f"{SECRET}-rejected", "NOT_FIT", reachable="Chance clears this bar."))
    earlier = {"member": other, "power": {"never": "top1 < 5"}, "config": {"batches": 200, "kept_cells": 4}}
    ok(desk.stage("earlier", **earlier))
    ok(desk.stage(after={"sheet": "earlier", "verdict": "KEEP"}))
    desk.decide("earlier", **earlier)
    ok(desk.stage(f"{SECRET}-child", member=other, parent="s", noise=6))
    ok(desk.post("owner", "holds", name=f"{SECRET}-hold", tag="all", reason=f"{SECRET} money"))
    desk.tokens["guest"] = ok(desk.post("lab-a", "sheets/s/invites"))["token"]
    guest = visit("guest")

    assert "Chance clears this bar." in guest.read("/sheets/s")
    refused = desk.review(member="guest")
    reviewed = desk.review(member="guest", comment="It does not.")
    assert (refused.status_code, ok(reviewed)["needs"]) == (409, "sheet")
    assert_no_leak([("refused", refused.text), ("reviewed", reviewed.text), *everything(desk, guest)])
    assert f"{SECRET}-hold" in visit("viewer").read("/sheets/s")

    ok(desk.stage(reason="It need not wait."))
    ok(desk.post("lab-b", "sheets/s/reviews", verdict="FIT", **ANSWERS, comment="It does not."))
    ok(desk.release(despite=f" despite {SECRET}-hold"))
    ok(desk.post("owner", "holds", name=f"{SECRET}-later", tag="all"))
    assert_no_leak([("held", desk.send("guest", "GET", "sheets/s").text), ("held", guest.read("/sheets/s"))])

    ok(desk.owner(f"holds/{SECRET}-later/lift"))
    pod = desk.pod(name=f"{SECRET}-pod")
    ok(pod.each(pod.claim(), end={"outcome": "error", "reason": f"{SECRET}-pod lost its card"}))
    ok(pod.finish(pod.claim()))
    assert "lost its card" in desk.send("viewer", "GET", "sheets/s/report").text
    assert desk.sheet()["judgement"]["data_supplied_by"] == ["lab-a", other]
    report = desk.send("guest", "GET", "sheets/s/report").text
    assert "KEEP" in report and "lab-a, another member" in report
    assert_no_leak(everything(desk, guest))
