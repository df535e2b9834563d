import itertools
import json

import pytest

from keepgate_service import bootstrap
from keepgate_service.context import Service
from keepgate_service.datasets.adding import register
from keepgate_service.datasets.recipe import BUILT, RESULT
from keepgate_service.errors import Conflict
from keepgate_service.settings import load_settings
from keepgate_service.store import slices
from keepgate_service.store.datasets import find_dataset, manifest_of
from tests.service.datasets.corpus import lines, make, token_documents, token_file

LINES = lines(3000)


@pytest.fixture(params=["sqlite", "postgres"])
def service(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    settings = load_settings(home=tmp_path / "home", database_url=url)
    bootstrap.init(settings, "a throwaway passphrase")
    service = Service(settings)
    yield service
    service.close()


@pytest.fixture
def add(service, tmp_path):
    def add(name, files, **recipe):
        (folder := tmp_path / name).mkdir()
        made = make(
            folder,
            files if isinstance(files, dict) else {"a.txt": "\n".join(files)},
            **{"rows": 1000} | recipe,
        )
        made.folder.rename(folder / BUILT)
        (folder / RESULT).write_text(json.dumps(vars(made.built)))
        return [each.state for each in register(service, "lab-a", name, folder).slices]

    return add


def states(db, name):
    return slices.slice_states(db, manifest_of(find_dataset(db, name)))


def reserve(db, name, sheet):
    return slices.reserve_slice(db, find_dataset(db, name), sheet)["file"]


def test_a_slice_is_freed_until_it_is_opened_and_then_spent_for_good(service, add):
    add("text", LINES)
    with service.write() as db:
        taken = [reserve(db, "text", sheet) for sheet in "abc"]
        assert len(set(taken)) == 3
        assert [slices.open_slice(db, "a"), slices.open_slice(db, "a")] == [True, False]
        with pytest.raises(Conflict, match="1 spent and 2 reserved"):
            reserve(db, "text", "d")
        for sheet in "ab":
            slices.free_slice(db, sheet)
        assert states(db, "text") == ["spent", "sealed", "reserved"]
        assert reserve(db, "text", "d") == taken[1]


def test_the_same_text_added_again_gets_no_new_slices(service, add):
    add("text", LINES)
    with service.write() as db:
        for sheet in "ab":
            reserve(db, "text", sheet)
        slices.open_slice(db, "a")
    shared = ["spent", "reserved", "sealed"]
    assert add("renamed", LINES) == shared
    assert add("other-vocabulary", LINES, vocabulary=260) == shared
    assert add("fewer-rows", LINES, rows=30) == shared
    assert add("reordered-and-longer", LINES[::-1] + lines(1000, seed=1)) == shared
    assert add("unrelated", lines(3000, seed=2) + LINES[:30]) == ["sealed"] * 3


def test_a_panel_cannot_come_back_as_a_sealed_slice(service, add):
    parts = [token_file(token_documents(30, seed)) for seed in range(5)]

    def files(order):
        return dict(zip(map(str, itertools.count()), (parts[place] for place in order), strict=False))

    assert add("first", files([0, 1, 2, 3, 4])) == ["sealed", "sealed"]
    assert add("swapped", files([0, 3, 2, 1, 4])) == ["spent", "sealed"]
    with service.read() as db:
        assert states(db, "first") == ["spent", "sealed"]
