import json
import shutil
import tarfile
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from keepgate import signing
from keepgate_service.bootstrap import open_service
from keepgate_service.operations.backup import DATABASE
from keepgate_service.settings import Settings
from tests.support.desk import Desk
from tests.support.run_folder import once_per_run

ARCHIVES = {path.name: path for path in Path(__file__).parent.glob("*.tar.xz")}
only_the_first_format = pytest.mark.parametrize("frozen", ["0.1.0.tar.xz"], indirect=True)
_derive_key = signing.derive_key


@cache
def _derived(secret, salt, **cost):
    return _derive_key(secret, salt, cost)


@pytest.fixture(autouse=True)
def _each_key_derived_once(monkeypatch):
    """An archive's key has its full cost."""
    monkeypatch.setattr(signing, "derive_key", lambda secret, salt, cost: _derived(secret, salt, **cost))


@pytest.fixture(params=sorted(ARCHIVES))
def frozen(request):
    """An archive's folder, which tests only read, and what was known of its lab when it was made."""

    def unpack(folder):
        with tarfile.open(ARCHIVES[request.param], "r|xz") as tar:
            tar.extractall(folder, filter="data")

    folder = once_per_run(request.param, unpack)
    return folder, json.loads((folder / "known.json").read_text())


def in_place(folder, home):
    """The settings of a lab whose home is a copy of the archive's backup."""
    shutil.copytree(folder / "backup", home, copy_function=shutil.copy)
    (home / DATABASE).rename(home / "keepgate.sqlite")
    return Settings(home=home)


@pytest.fixture
def old_desk(frozen, api, tmp_path):
    """The archive's lab, upgraded where it lay. Its viewer is the owner too."""
    folder, known = frozen
    upgraded = once_per_run(
        f"{folder.name}-upgraded", lambda made: open_service(in_place(folder, made / "home")).close()
    )
    home = shutil.copytree(upgraded / "home", tmp_path / "home", copy_function=shutil.copy)
    desk = Desk(api, Settings(home=home), {"tokens": dict.fromkeys(("owner", "viewer"), known["token"])})
    with closing(desk.service):
        yield desk
