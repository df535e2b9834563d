import json
from pathlib import Path

import pytest

from keepgate_kernels.geometry import geometry
from tests.kernels import reference as ref

PUBLISHED = Path(__file__).parents[3] / "shared" / "data" / "geometry.json"


def test_tables_follow_from_the_definitions():
    built = geometry()
    frame_id = {frame: number for number, frame in enumerate(ref.FRAMES)}
    assert (len(ref.FRAMES), len(ref.ROOTS)) == (64, 16)
    assert built.roots.tolist() == [list(root) for root in ref.ROOTS]
    assert built.act.tolist() == [[ref.ID[ref.act(f, r)] for r in ref.ROOTS] for f in ref.FRAMES]
    assert built.compose.tolist() == [[frame_id[ref.times(a, b)] for b in ref.FRAMES] for a in ref.FRAMES]
    assert built.carry.tolist() == [[frame_id[ref.carry(r, s)] for s in ref.ROOTS] for r in ref.ROOTS]
    assert built.branch.tolist() == [[ref.ID[root] for root in ref.branch(r)] for r in ref.ROOTS]


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published tables are not beside the checkout")
@pytest.mark.parametrize("table", ["roots", "act", "compose", "carry", "branch"])
def test_tables_are_the_published_ones(table):
    assert getattr(geometry(), table).tolist() == json.loads(PUBLISHED.read_text())[table]
