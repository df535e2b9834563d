"""On data with nothing to learn, no history of a lab ends in a KEEP on a slice.

KEEPGATE_TEST_HISTORIES=100 plays more of them.
"""

import os

import pytest

from tests.histories.history import History
from tests.service.conftest import desk, template_lab  # noqa: F401
from tests.support.desk import scene

pytestmark = scene()

STEPS = 70
# Seed 3 restores the lab early on, and seed 26 asks for a slice that labs could read in another split.
USUAL, USUAL_STEPS = (3, 26), 35
MORE = int(os.environ.get("KEEPGATE_TEST_HISTORIES", 0))


@pytest.mark.parametrize("seed", range(MORE) if MORE else USUAL)
def test_no_random_history_gives_a_keep(desk, seed, tmp_path):  # noqa: F811
    history = History(desk, seed, tmp_path)
    history.play(STEPS if MORE else USUAL_STEPS)
    history.close()
    assert not history.happened["KEEP"], history.happened
    # A few of the further histories never get that far.
    assert seed not in USUAL or history.happened["scored a slice"]


def test_a_slice_that_was_read_behind_the_services_back_does_give_one(desk, tmp_path):  # noqa: F811
    history = History(desk, 0, tmp_path)
    history.add([history.documents() for _ in range(4)])
    (sealed,) = desk.entries("dataset_added")[-1]["data"]["manifest"]["sealed"]
    history.readable["stolen"] = desk.service.sealed.read(sealed["file"])
    history.stage()
    for _ in range(6):
        history.release()
        history.work()
    history.close()
    assert history.happened["KEEP"] == 1
