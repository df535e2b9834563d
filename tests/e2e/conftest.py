from pathlib import Path

import pytest

from tests.support.lab import StockedLab

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="package")
def shared_lab(tmp_path_factory):
    """Starting a service costs more than most of these tests, so they share one, each with its own sheets."""
    with StockedLab(tmp_path_factory.mktemp("lab"), lease_seconds=2, sweep_seconds=0.5, max_pods=16) as lab:
        yield lab


@pytest.fixture(scope="module")
def working_lab(shared_lab):
    """The shared lab, with a worker that also has the example command."""
    with shared_lab.start_worker(commands=f"counts={EXAMPLES / 'count_trainer.py'}"):
        yield shared_lab


@pytest.fixture
def lab(shared_lab):
    """The shared lab, with no worker."""
    shared_lab.stop_workers()
    yield shared_lab
    for worker in shared_lab.workers:
        worker.kill()
    # A failed test must not leave the next one its runs.
    for state in ("released", "running"):
        for sheet in list(shared_lab.owner.sheets(state=state)):
            (shared_lab.owner.revoke if state == "released" else shared_lab.owner.stop)(sheet["name"])
