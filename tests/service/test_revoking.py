from keepgate_service.sheets import staging
from tests.support.desk import code, ok, on_both_databases


@on_both_databases
def test_a_request_under_way_when_its_member_is_revoked_changes_nothing(desk, monkeypatch):
    prepare = staging.prepare

    def revoke_meanwhile(*arguments):
        ok(desk.send("owner", "DELETE", "members/lab-a"))
        return prepare(*arguments)

    monkeypatch.setattr(staging, "prepare", revoke_meanwhile)
    assert code(desk.stage(), 401)
    assert desk.get("sheets")["items"] == []


def test_an_owner_may_revoke_itself_if_there_is_another(desk):
    ok(desk.owner("members", name="second", role="owner"))
    assert ok(desk.send("owner", "DELETE", "members/owner"))["revoked_at"]
