import contextlib
import gc
import os
import tempfile
from pathlib import Path

import pytest

from keepgate import local, signing
from tests.support import forking, machine
from tests.support.servers import RUN_FOLDER, Postgres, Redis

SLOW_FOLDERS = (
    "operations",
    "service",
    "service/datasets",
    "service/operations",
    "frozen",
    "dashboard",
    "e2e",
    "cli",
    "workers",
    "faults",
)
"""In the order in which they start, so that those that wait run beside those that compute.

Each stays in one process, so that its labs and servers are made once."""


def pytest_configure(config):
    """What all of a run's processes share is made by the first, from which the others inherit it."""
    # Or NumPy's idle threads spin at the start of every process.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    local.Popen = forking.Forked
    if RUN_FOLDER not in os.environ:
        machine.take_turns()
        machine.keep_files_in_memory()
        config.add_cleanup((stack := contextlib.ExitStack()).close)
        folder = os.environ[RUN_FOLDER] = stack.enter_context(tempfile.TemporaryDirectory(prefix="keepgate-"))
        os.environ[forking.ADDRESS] = stack.enter_context(forking.new_server(folder))


def pytest_collection():
    """Or the collector would walk every imported library again and again."""
    gc.disable()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """The other tests come last, a file at a time, and keep every core busy to the end."""
    places = {Path(__file__).parent / folder: place for place, folder in enumerate(SLOW_FOLDERS)}
    for item in items:
        group = item.path.parent if item.path.parent in places else item.path
        item.add_marker(pytest.mark.xdist_group(f"{group.parent.name}-{group.stem}"))
    yield
    items.sort(key=lambda item: places.get(item.path.parent, len(places)))


def pytest_collection_finish():
    """Only young objects are collected: walking the old ones takes seconds, and frees little."""
    gc.freeze()
    gc.set_threshold(50_000, 2**30)
    gc.enable()


def pytest_sessionfinish():
    """Or each process would walk all of its objects three times on its way out."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    """No test may reach the lab, or act in the role, of whoever runs the suite."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name == "UOR_LAB" or (name.startswith("KEEPGATE_") and not name.startswith("KEEPGATE_TEST_")):
                patch.delenv(name)
        patch.setenv("KEEPGATE_HOME", str(tmp_path_factory.mktemp("unused-home")))
        yield


@pytest.fixture(scope="session", autouse=True)
def cheap_keys():
    """Each key stores its cost, so a service process follows this too. The demo and tutorial pay in full."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signing, "ARGON2_COST", {"memory_cost": 32, "iterations": 1, "lanes": 1})
        yield


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """A client of one application, which each desk points at its own lab."""
    from keepgate_service.app import create_app
    from keepgate_service.context import Service
    from keepgate_service.settings import Settings
    from tests.support.in_process import serving

    service = Service(Settings(home=tmp_path_factory.mktemp("idle"), sweep_seconds=86400))
    with serving(create_app(service)) as http:
        yield http


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    name = postgres.new_database()
    yield postgres.url(name)
    postgres.drop_database(name)


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """An empty Redis."""
    with redis_server.client() as client:
        client.flushall()
    return redis_server.url
