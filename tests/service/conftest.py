import os
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from keepgate.verify.ledger import verify_ledger
from keepgate_service import bootstrap
from keepgate_service.settings import Settings
from tests.service.datasets.corpus import add
from tests.support.desk import PASSPHRASE, ROWS, TEXT, Desk, ok
from tests.support.servers import Postgres

MEMBERS = {"lab-a": "lab", "lab-b": "lab", "viewer": "viewer", "pod-1": "worker", "pod-2": "worker"}
USUAL_DATABASE = os.environ.get("KEEPGATE_TEST_DATABASE", "sqlite")
# Pytest would make a session's fixture anew whenever the tests change database.
TEMPLATES = {}


@dataclass(frozen=True)
class Template:
    """A lab for tests to copy."""

    home: Path
    server: Postgres | None
    database: str | None
    secrets: dict

    @property
    def settings(self):
        return Settings(home=self.home, database_url=self.server and self.server.url(self.database))

    def copy(self, home):
        shutil.copytree(self.home, home, copy_function=shutil.copy)
        return replace(self, home=home, database=self.server and self.server.new_database(self.database))


def with_members(api, home, server):
    lab = Template(home, server, server and server.new_database(), {})
    secrets = bootstrap.init(lab.settings, PASSPHRASE)
    desk = Desk(api, lab.settings, {"tokens": {"owner": secrets["token"]}})
    with closing(desk.service):
        for name, role in MEMBERS.items():
            desk.tokens[name] = ok(desk.owner("members", name=name, role=role))["token"]
    return replace(lab, secrets=secrets | {"tokens": desk.tokens})


def usual_dataset(desk):
    add(desk, "text", {"a.txt": TEXT}, vocabulary=400, rows=ROWS)


@pytest.fixture
def template_lab(request, api, tmp_path_factory):
    """A lab with members, after the steps of the test's `scene`. Each process takes a step only once."""
    kind = getattr(request, "param", USUAL_DATABASE)
    server = request.getfixturevalue("postgres") if kind == "postgresql" else None

    def after(steps):
        if (kind, steps) not in TEMPLATES:
            home = tmp_path_factory.mktemp("lab") / "home"
            if steps:
                lab = after(steps[:-1]).copy(home)
                desk = Desk(api, lab.settings, lab.secrets)
                with closing(desk.service):
                    steps[-1](desk)
            else:
                lab = with_members(api, home, server)
            TEMPLATES[kind, steps] = lab
        return TEMPLATES[kind, steps]

    scene = request.node.get_closest_marker("scene")
    return after(scene.args if scene else (usual_dataset,))


@pytest.fixture
def desk(template_lab, api, tmp_path):
    """Whatever a test does through the API, the ledger that it leaves must verify offline."""
    lab = template_lab.copy(tmp_path / "home")
    desk = Desk(api, lab.settings, lab.secrets)
    with closing(desk.service):
        yield desk
        lines = desk.export()
    if lab.server:
        lab.server.drop_database(lab.database)
    verify_ledger(lines, lab.secrets["owner_key"])
