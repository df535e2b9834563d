import hashlib
import json

from keepgate_kernels.geometry import geometry
from tests.kernels import reference as ref

# Of these five tables as the UOR-R4 project published them, in one JSON list.
PUBLISHED_DIGEST = "3e553b3cd9721a103e068885e9f3e363cebecca9819ed674f9c5484be0538db0"


def test_tables_follow_from_the_definitions():
    built = geometry()
    frame_id = {frame: number for number, frame in enumerate(ref.FRAMES)}
    assert (len(ref.FRAMES), len(ref.ROOTS)) == (64, 16)
    assert built.roots.tolist() == [list(root) for root in ref.ROOTS]
    assert built.act.tolist() == [[ref.ID[ref.act(f, r)] for r in ref.ROOTS] for f in ref.FRAMES]
    assert built.compose.tolist() == [[frame_id[ref.times(a, b)] for b in ref.FRAMES] for a in ref.FRAMES]
    assert built.carry.tolist() == [[frame_id[ref.carry(r, s)] for s in ref.ROOTS] for r in ref.ROOTS]
    assert built.branch.tolist() == [[ref.ID[root] for root in ref.branch(r)] for r in ref.ROOTS]


def test_tables_are_the_published_ones():
    tables = [getattr(geometry(), name).tolist() for name in ("roots", "act", "compose", "carry", "branch")]
    assert hashlib.sha256(json.dumps(tables).encode()).hexdigest() == PUBLISHED_DIGEST
