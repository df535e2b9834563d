import os
import shutil
from contextlib import closing

import pytest

from keepgate.verify.ledger import verify_ledger
from keepgate_service import bootstrap
from keepgate_service.settings import Settings
from tests.service.datasets.corpus import add
from tests.support.desk import PASSPHRASE, ROWS, Desk, ok
from tests.support.small import sample_text

MEMBERS = {"lab-a": "lab", "lab-b": "lab", "viewer": "viewer", "pod-1": "worker", "pod-2": "worker"}
USUAL_DATABASE = os.environ.get("KEEPGATE_TEST_DATABASE", "sqlite")
# Pytest would make a session's fixture anew whenever the tests change database.
TEMPLATES = {}


@pytest.fixture
def template_lab(request, api, tmp_path_factory):
    """A lab with members and a dataset, for tests to copy."""
    kind = getattr(request, "param", USUAL_DATABASE)
    has_dataset = not request.node.get_closest_marker("no_dataset")
    if (key := (kind, has_dataset)) not in TEMPLATES:
        server = request.getfixturevalue("postgres") if kind == "postgresql" else None
        TEMPLATES[key] = make_template(api, tmp_path_factory.mktemp("lab"), server, has_dataset)
    return TEMPLATES[key]


def make_template(api, home, server, has_dataset):
    database = server and server.new_database()
    settings = Settings(home=home, database_url=server and server.url(database))
    secrets = bootstrap.init(settings, PASSPHRASE)
    desk = Desk(api, settings, {"tokens": {"owner": secrets["token"]}})
    with closing(desk.service):
        for name, role in MEMBERS.items():
            desk.tokens[name] = ok(desk.owner("members", name=name, role=role))["token"]
        if has_dataset:
            add(desk, "text", {"a.txt": sample_text()}, vocabulary=400, rows=ROWS)
    return settings.home, server, database, secrets | {"tokens": desk.tokens}


@pytest.fixture
def desk(template_lab, api, tmp_path):
    """Whatever a test does through the API, the ledger that it leaves must verify offline."""
    home, server, template, secrets = template_lab
    shutil.copytree(home, tmp_path / "home")
    database = server and server.new_database(template)
    desk = Desk(api, Settings(home=tmp_path / "home", database_url=server and server.url(database)), secrets)
    with closing(desk.service):
        yield desk
        lines = desk.export()
    if server:
        server.drop_database(database)
    verify_ledger(lines, secrets["owner_key"])
