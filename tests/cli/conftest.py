import pytest

from tests.cli.shell import Shell
from tests.support.lab import ALERT, StockedLab


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    """A service with the dataset `text` and one worker."""
    with StockedLab(tmp_path_factory.mktemp("lab")) as lab:
        lab.start_worker(wait=False, constants=ALERT)
        yield lab


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def offline():
    return Shell({})


@pytest.fixture
def owner(lab):
    return Shell(lab.environment("owner"))


@pytest.fixture
def author(lab):
    return Shell(lab.environment("lab-a"))


@pytest.fixture
def reviewer(lab):
    return Shell(lab.environment("reviewer"))
