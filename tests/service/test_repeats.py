"""A sheet's repeats are noted when it is staged, and brought up to date when it is read."""

from sqlalchemy import update

from keepgate_service.models import StagedSheet
from keepgate_service.sheets import staging
from tests.support.desk import ok


def repeated(sheet):
    findings = sheet["fitness"]["findings"]
    return [each["message"].split()[1] for each in findings if each["kind"] == "ran_before"]


def test_each_is_named_once_whenever_it_began(desk, monkeypatch):
    prepare = staging.prepare

    def while_another_begins(*arguments):
        prepared = prepare(*arguments)
        assert pod.claim()
        return prepared

    desk.decide("before")
    desk.launch("during")
    pod = desk.pod()
    with monkeypatch.context() as patch:
        patch.setattr(staging, "prepare", while_another_begins)
        assert repeated(ok(desk.stage())) == ["during", "before"]
    desk.decide("after")
    assert repeated(desk.sheet()) == ["after", "during", "before"]

    # As an earlier release left it.
    with desk.service.write() as db:
        db.execute(update(StagedSheet).filter_by(name="s").values(repeats=None))
    assert repeated(desk.sheet()) == ["after", "during", "before"]
    assert repeated(ok(desk.stage(reason="longer", config={"batches": 201}))) == []
