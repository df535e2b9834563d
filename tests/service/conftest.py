import os
from contextlib import closing

import pytest

from keepgate.verify.ledger import verify_ledger
from keepgate_service.runs.verdicts import settle_all
from keepgate_service.store.ledger import export
from tests.service.datasets.corpus import add
from tests.support.desk import ROWS, TEXT, Desk
from tests.support.template import Template

MEMBERS = {"lab-a": "lab", "lab-b": "lab", "viewer": "viewer", "pod-1": "worker", "pod-2": "worker"}
USUAL_DATABASE = os.environ.get("KEEPGATE_TEST_DATABASE", "sqlite")


def usual_dataset(desk):
    add(desk, "text", {"a.txt": TEXT}, vocabulary=400, rows=ROWS)


@pytest.fixture
def template_lab(request, api):
    """A lab with members, and with what the test's `scene` sets up."""
    kind = getattr(request, "param", USUAL_DATABASE)
    bare = Template.with_members(
        MEMBERS, request.getfixturevalue("postgres") if kind == "postgresql" else None
    )
    scene = request.node.get_closest_marker("scene")
    if scene and not scene.args:
        return bare
    (step,) = scene.args if scene else (usual_dataset,)

    def set_up(lab):
        desk = Desk(api, lab.settings, lab.secrets)
        with closing(desk.service):
            step(desk)

    return bare.after(f"{step.__module__}.{step.__name__}", set_up)


@pytest.fixture
def desk(template_lab, api, tmp_path):
    """Whatever a test does through the API, the ledger that it leaves must verify offline."""
    lab = template_lab.copy(tmp_path / "home")
    desk = Desk(api, lab.settings, lab.secrets)
    with closing(desk.service):
        yield desk
        lines = "".join(export(desk.service, settle_all(desk.service).seq)).encode().splitlines()
    if lab.server:
        lab.server.drop_database(lab.database)
    verify_ledger(lines, lab.secrets["owner_key"])
