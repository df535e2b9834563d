from keepgate_service.bootstrap import local_worker
from keepgate_service.runs import preparing
from keepgate_service.sheets import staging
from tests.support.desk import code, ok, on_both_databases, point


@on_both_databases
def test_a_request_under_way_when_its_member_is_revoked_changes_nothing(desk, monkeypatch):
    prepare = staging.prepare

    def revoke_meanwhile(*arguments):
        ok(desk.send("owner", "DELETE", "members/lab-a"))
        return prepare(*arguments)

    monkeypatch.setattr(staging, "prepare", revoke_meanwhile)
    assert code(desk.stage(), 401)
    assert desk.get("sheets")["items"] == []


def test_a_revoked_workers_report_that_is_under_way_records_no_score(desk, monkeypatch):
    desk.launch()
    claim, prepare = (pod := desk.pod()).claim(), preparing.prepare

    def revoke_meanwhile(*arguments):
        ok(desk.send("owner", "DELETE", "members/pod-1"))
        return prepare(*arguments)

    monkeypatch.setattr(preparing, "prepare", revoke_meanwhile)
    assert code(pod.each(claim, checkpoints=[point(0, 499)]), 401)
    assert desk.get("runs/1")["metrics"] == {}


def test_serve_finds_the_local_workers_new_token(desk):
    token = ok(desk.owner("members/local-worker/token"))["token"]
    assert local_worker(desk.service.settings)["token"] == token


def test_an_owner_may_revoke_itself_if_there_is_another(desk):
    ok(desk.owner("members", name="second", role="owner"))
    assert ok(desk.send("owner", "DELETE", "members/owner"))["revoked_at"]
