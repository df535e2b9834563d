"""The sealed slices of a lab of Keepgate 0.1 are guarded as new ones are."""

from types import SimpleNamespace

from tests.service.datasets.corpus import add
from tests.service.datasets.test_slices import prose, readable, states, texts


def test_a_new_dataset_neither_exposes_an_old_slice_nor_seals_an_old_panel(old_desk):
    desk = old_desk
    old = SimpleNamespace(**desk.get("datasets/text"))
    before, secret = states(desk, "text"), texts(desk, old, old.manifest["sealed"][-1])[:-1]
    assert (before[0], before[-1]) == ("spent", "sealed")
    splits = {
        "training": [*secret, *prose(30)],
        "panel": prose(9, seed=1),
        "sealed": texts(desk, old, old.manifest["panel"]),
    }
    new = add(desk, "new", vocabulary=260, **{role: {"a.txt": "\n".join(splits[role])} for role in splits})
    assert not set(secret) & set(texts(desk, new, *readable(new)))
    assert (states(desk, "text"), states(desk, "new")) == (before, ["spent"])
