"""The sealed slices of a lab of Keepgate 0.1 are guarded as new ones are."""

from contextlib import closing
from types import SimpleNamespace

from keepgate_service.bootstrap import open_service
from keepgate_service.operations.backup import DATABASE
from keepgate_service.settings import Settings
from tests.frozen.test_frozen import frozen  # noqa: F401
from tests.service.datasets.corpus import add
from tests.service.datasets.test_slices import prose, readable, states, texts
from tests.support.desk import Desk


def test_a_new_dataset_neither_exposes_an_old_slice_nor_seals_an_old_panel(frozen, api):  # noqa: F811
    folder, known = frozen
    (folder / "backup" / DATABASE).rename(folder / "backup" / "keepgate.sqlite")
    open_service(settings := Settings(home=folder / "backup")).close()
    desk = Desk(api, settings, {"tokens": {"viewer": known["token"]}})
    with closing(desk.service):
        old = SimpleNamespace(**desk.get("datasets/text"))
        before, secret = states(desk, "text"), texts(desk, old, old.manifest["sealed"][-1])[:-1]
        assert (before[0], before[-1]) == ("spent", "sealed")
        splits = {
            "training": [*secret, *prose(30)],
            "panel": prose(9, seed=1),
            "sealed": texts(desk, old, old.manifest["panel"]),
        }
        new = add(
            desk, "new", vocabulary=260, **{role: {"a.txt": "\n".join(splits[role])} for role in splits}
        )
        assert not set(secret) & set(texts(desk, new, *readable(new)))
        assert (states(desk, "text"), states(desk, "new")) == (before, ["spent"])
