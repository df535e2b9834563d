import io
import json
import lzma
import tarfile
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from keepgate_service.bootstrap import open_service
from keepgate_service.operations.backup import DATABASE
from keepgate_service.settings import Settings
from tests.support.desk import Desk

ARCHIVES = {path.name: path for path in Path(__file__).parent.glob("*.tar.xz")}
only_the_first_format = pytest.mark.parametrize("frozen", ["0.1.0.tar.xz"], indirect=True)


@cache
def decompressed(name):
    return lzma.decompress(ARCHIVES[name].read_bytes())


@pytest.fixture(params=sorted(ARCHIVES))
def frozen(request, tmp_path):
    """An archive's folder, and what was known of its lab when it was made."""
    with tarfile.open(fileobj=io.BytesIO(decompressed(request.param))) as tar:
        tar.extractall(tmp_path, filter="data")
    return tmp_path, json.loads((tmp_path / "known.json").read_text())


def in_place(folder):
    """The settings of a lab whose home is the archive's backup."""
    (folder / "backup" / DATABASE).rename(folder / "backup" / "keepgate.sqlite")
    return Settings(home=folder / "backup")


@pytest.fixture
def old_desk(frozen, api):
    """The archive's lab, upgraded where it lies. Its viewer is the owner too."""
    folder, known = frozen
    open_service(settings := in_place(folder)).close()
    desk = Desk(api, settings, {"tokens": dict.fromkeys(("owner", "viewer"), known["token"])})
    with closing(desk.service):
        yield desk
