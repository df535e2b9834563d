"""A slice is fresh only if no lab could have read it, and no model that is scored on it has trained on it."""

import json
import random
import textwrap
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from sqlalchemy import delete
from tokenizers import Tokenizer

from keepgate.freshness import Overlap
from keepgate.verify.ledger import verify_ledger
from keepgate_service.datasets import adding, build, child, overlaps, screening
from keepgate_service.datasets.survey import survey_datasets
from keepgate_service.errors import Conflict, Invalid
from keepgate_service.models import SplitOverlap, Survey
from keepgate_service.operations.backup import back_up
from keepgate_service.operations.restore import restore
from keepgate_service.settings import Settings
from keepgate_service.store import slices
from keepgate_service.store.datasets import find_dataset
from tests.service.datasets.corpus import add, prepared, token_file
from tests.service.datasets.test_tables import as_csv, as_parquet, records
from tests.support.desk import ROWS, TEXT, Desk, code, ok, scene

SEALED, SPENT = ["sealed"] * 3, ["spent"] * 3
FRESH = {"device": "cuda", "fresh": {"holds": "top1 > unigram.top1 + noise"}}
EXPOSING = "that are in another dataset's sealed slice"


def prose(count, seed=0):
    chance = random.Random(seed)
    words = ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(2, 7))) for _ in range(300)]
    return [" ".join(chance.choices(words, k=chance.randint(9, 18))) for _ in range(count)]


def noise(count, seed, length=20):
    return [(0, *ids, 1) for ids in np.random.default_rng(seed).integers(2, 400, (count, length)).tolist()]


LINES = prose(300)


def add_text(desk, name, lines, **options):
    return add(desk, name, {"a.txt": "\n".join(lines)}, **{"vocabulary": 300, "rows": 600} | options)


def first_text(desk):
    add_text(desk, "first", LINES)


def dataset(desk, name):
    return SimpleNamespace(**desk.get(f"datasets/{name}"))


def add_tokens(desk, name, *parts, **options):
    return add(desk, name, {f"{n}.bin": token_file(part, 400) for n, part in enumerate(parts)}, **options)


def states(desk, name):
    return [each["state"] for each in desk.get(f"datasets/{name}")["slices"]]


def content(desk, split):
    stores = desk.service.blobs, desk.service.sealed
    return next(store.read(split["file"]) for store in stores if store.has(split["file"]))


def documents(desk, split):
    ids = safetensors.numpy.load(content(desk, split))["tokens"]
    return [tuple(each.tolist()) for each in np.split(ids, np.flatnonzero(ids == 0)[1:])]


def texts(desk, added, *splits):
    tokenizer = Tokenizer.from_buffer(desk.service.blobs.read(added.manifest["tokenizer"]))
    ids = [[token for token in each if token > 1] for split in splits for each in documents(desk, split)]
    return tokenizer.decode_batch(ids)


def readable(added):
    return [added.manifest[role] for role in ("training", "panel", "practice") if added.manifest[role]]


def spend(desk, name, count=3):
    with desk.service.write() as db:
        for number in range(count):
            slices.reserve_slice(db, find_dataset(db, name), sheet := f"{name}-{number}")
            slices.open_slice(db, sheet)


def test_a_slice_is_freed_until_it_is_opened_and_then_spent_for_good(desk):
    with desk.service.write() as db:
        text = find_dataset(db, "text")
        taken = [slices.reserve_slice(db, text, sheet) for sheet in "abc"]
        assert len(set(taken)) == 3
        assert [slices.open_slice(db, "a"), slices.open_slice(db, "a")] == [True, False]
        with pytest.raises(Conflict, match="1 spent and 2 reserved"):
            slices.reserve_slice(db, text, "d")
        for sheet in "ab":
            slices.free_slice(db, sheet)
        assert slices.slice_states(db, text) == ["spent", "sealed", "reserved"]
        assert slices.reserve_slice(db, text, "d") == taken[1]


@scene(first_text)
def test_the_same_text_added_again_shares_its_slices_fate(desk):
    first = dataset(desk, "first")
    spend(desk, "first", 1)
    with desk.service.write() as db:
        slices.reserve_slice(db, find_dataset(db, "first"), "waiting")
    again = {
        "renamed": (LINES, {}),
        "other-vocabulary": (LINES, {"vocabulary": 400}),
        "fewer-rows": (LINES, {"rows": 20}),
        "reordered": (LINES[::-1], {}),
    }
    for name, (lines, options) in again.items():
        added = add_text(desk, name, lines, **options)
        assert states(desk, name) == ["spent", "reserved", "sealed"], name
        assert (added.digest == first.digest) == (name == "renamed")
    assert states(desk, "first") == ["spent", "reserved", "sealed"]


@scene(first_text)
def test_more_text_gives_slices_of_just_what_is_new(desk):
    spend(desk, "first")
    more = prose(300, seed=1)
    added = add_text(desk, "longer", LINES + more)
    assert states(desk, "longer") == SEALED
    for split in added.manifest["sealed"]:
        old = [text for text in texts(desk, added, split)[:-1] if text not in more]
        # The one at which the first dataset's slice was cut may be nearly all unseen.
        assert len(old) <= 1
    assert "labs could read in another dataset" in str(added.left_out)


@scene(first_text)
def test_unrelated_text_loses_nothing(desk):
    assert add_text(desk, "other", prose(300, seed=1)).left_out == {}
    assert states(desk, "first") == states(desk, "other") == SEALED


FORMS = {
    "given as training": lambda: {
        "training": {"a.txt": "\n".join(LINES)},
        "panel": {"b.txt": "\n".join(prose(9, seed=1))},
    },
    "spaced": lambda: {"files": {"a.txt": "\n".join(f" {line}".replace(" ", "\xa0 ") for line in LINES)}},
    "in capitals, reversed": lambda: {"files": {"a.txt": "\n".join(LINES[::-1]).upper()}},
    "numbered": lambda: {"files": {"a.txt": "\n".join(f"{n}. {line}" for n, line in enumerate(LINES))}},
    "wrapped": lambda: {"files": {"a.txt": "\n".join(textwrap.wrap(" ".join(LINES), 150))}},
    "in paragraphs": lambda: {
        "files": {"a.json": json.dumps(["\n".join(LINES[n::100]) for n in range(100)])},
    },
}


@pytest.mark.parametrize("form", FORMS)
@scene(first_text)
def test_the_same_text_in_another_form_neither_exposes_a_slice_nor_gives_a_fresh_one(desk, form):
    first = dataset(desk, "first")
    added = add(desk, "again", vocabulary=280, rows=600, **FORMS[form]())

    def letters(text):
        return "".join(filter(str.isalpha, text.lower()))

    shown = letters("".join(texts(desk, added, *readable(added))))
    secret = [letters(text) for text in texts(desk, first, *first.manifest["sealed"]) if len(text) > 50]
    assert len(secret) > 20
    assert not [text for text in secret if text in shown]
    assert added.left_out[f"documents {EXPOSING}"] > 15
    assert states(desk, "first") == SEALED
    known = letters("".join(texts(desk, first, *readable(first))))
    for split, state in zip(added.manifest["sealed"], states(desk, "again"), strict=True):
        found = [letters(text)[:50] in known for text in texts(desk, added, split) if len(text) > 70]
        assert state == "spent" or not any(found)


@pytest.mark.parametrize("width", [25, 40])
@scene(first_text)
def test_text_that_is_wrapped_into_short_lines_is_known_by_their_neighbours(desk, width):
    first = dataset(desk, "first")
    added = add_text(desk, "wrapped", [piece for line in LINES for piece in textwrap.wrap(line, width)])
    assert (states(desk, "first"), states(desk, "wrapped")) == (SEALED, SPENT)
    secret = "\n".join(text for text in texts(desk, first, *first.manifest["sealed"]) if len(text) > 60)
    assert not [text for text in texts(desk, added, *readable(added)) if len(text) > 16 and text in secret]


def test_a_repetitive_text_has_the_same_digest_a_second_time(desk):
    again = add(desk, "again", {"a.txt": TEXT}, vocabulary=400, rows=ROWS)
    assert (again.digest, again.left_out) == (desk.get("datasets/text")["digest"], {})


def test_a_panel_or_a_spent_slice_cannot_come_back_sealed_as_tokens(desk):
    manifest = desk.get("datasets/text")["manifest"]
    spend(desk, "text", 1)
    panel, spent = (documents(desk, split) for split in (manifest["panel"], manifest["sealed"][0]))
    shorter, as_one = [*spent[:-1], spent[-1][:-1]], [(0, *(each for ids in panel for each in ids[1:-1]))]
    add_tokens(desk, "ids", noise(50, 0), noise(9, 1), noise(9, 2), panel)
    add_tokens(desk, "cut", noise(50, 0), noise(9, 1), noise(9, 2), shorter, as_one, noise(9, 3))
    assert (states(desk, "ids"), states(desk, "cut")) == (["spent"], ["spent", "spent", "sealed"])
    assert states(desk, "text") == ["spent", "sealed", "sealed"]


@scene()
def test_one_long_document_counts_by_its_rows(desk):
    (long,) = noise(1, 9, length=3000)
    add_tokens(desk, "first", noise(50, 0), noise(9, 1), noise(9, 2), [long, *noise(40, 3, length=5)])
    add_tokens(desk, "second", noise(50, 4), noise(9, 5), noise(9, 6), [*noise(40, 7, length=5), long])
    spend(desk, "first", 1)
    assert states(desk, "second") == ["spent"]


@scene()
def test_a_slice_loses_documents_of_which_training_has_a_part(desk):
    training, sealed = noise(20, 0, length=200), noise(10, 3, length=200)
    sealed[4] = (*sealed[4][:150], *training[7][60:110], 1)
    added = add_tokens(desk, "part", training, noise(9, 1), noise(9, 2), sealed)
    assert documents(desk, added.manifest["sealed"][0]) == sealed[:4] + sealed[5:]


@scene()
def test_a_panel_holds_nothing_of_its_training_file(desk):
    training, last = noise(50, 0), noise(1, 1)
    added = add_tokens(desk, "padded", training, training + last, rows=300)
    assert documents(desk, added.manifest["panel"]) == last
    assert list(added.left_out.values()) == [50]


def test_a_reserved_slice_cannot_become_another_datasets_panel(desk):
    desk.launch(**FRESH)
    digest = desk.sheet()["release"]["slice"]
    held = documents(desk, {"file": digest})
    with pytest.raises(Invalid, match="nothing is left for the panel"):
        add_tokens(desk, "thief", noise(50, 0), held)
    added = add_tokens(desk, "mixed", noise(50, 0), held + noise(3, 1))
    assert documents(desk, added.manifest["panel"]) == noise(3, 1)
    assert states(desk, "text") == ["reserved", "sealed", "sealed"]


def test_an_exposure_that_the_build_missed_is_refused(desk, monkeypatch):
    monkeypatch.setattr(build, "MOST_ROUNDS", 1)
    monkeypatch.setattr(screening, "SHORT_ROWS", 0)
    held = documents(desk, desk.get("datasets/text")["manifest"]["sealed"][1])
    with pytest.raises(Invalid, match="would let labs read a sealed slice of text"):
        add_tokens(desk, "thief", held, noise(9, 0))
    assert states(desk, "text") == SEALED


def test_a_build_that_another_overtook_is_entered_only_once_it_is_done_again(desk):
    job = prepared(desk, {"a.txt": "\n".join(LINES)}, vocabulary=300)
    add_tokens(desk, "quicker", noise(50, 0), noise(9, 1))
    assert adding.register(desk.service, "lab-a", "slower", job) is None
    assert len(desk.entries("dataset_added")) == 2
    child.run(job := adding.job_for(desk.service, job.folder, job.inputs, job.recipe), lambda *_: None)
    assert adding.register(desk.service, "lab-a", "slower", job).name == "slower"


@pytest.mark.parametrize("when", ["running", "confirming"])
def test_a_slice_that_is_found_stale_after_its_release_is_never_opened(desk, when):
    desk.launch(**FRESH)
    digest = desk.sheet()["release"]["slice"]

    def find_stale():
        with desk.service.write() as db:
            slices.remember_overlaps(
                db, [Overlap(split=digest, rows=9, other="0", shared=9, is_readable=True)]
            )

    pod = desk.pod()
    claim = pod.claim()
    if when == "running":
        find_stale()
    ok(pod.finish(claim))
    if when == "running":
        assert desk.sheet()["verdict"] == "blocked"
    else:
        claim = pod.claim()
        find_stale()
        assert code(pod.fetch(claim, digest)) == "slice_not_fresh"
    assert desk.entries("slice_opened") == []


TABLE = records(400)
TABLES = {
    "numbered, with its columns reversed": [
        {"id": n} | dict(reversed(row.items())) for n, row in enumerate(TABLE)
    ],
    "renamed": [{"y" if key == "y" else f"x-{key}": value for key, value in row.items()} for row in TABLE],
    "renamed and reversed": [{key[::-1]: value for key, value in reversed(row.items())} for row in TABLE],
    "with a column less, and one more": [
        {key: value for key, value in row.items() if key != "ok"} | {"more": n % 7}
        for n, row in enumerate(TABLE)
    ],
    "in single precision": [
        row | {"price": row["price"] and float(np.float32(row["price"]))} for row in TABLE
    ],
}


def first_table(desk):
    add(desk, "first", {"a.csv": as_csv(TABLE)}, label="y")


@pytest.mark.parametrize("form", TABLES)
@scene(first_table)
def test_a_tables_rows_are_known_in_another_form(desk, form):
    first = dataset(desk, "first")
    rows = TABLES[form]
    splits = {"training": rows[:300], "panel": rows[300:350], "sealed": rows[350:]}
    added = add(
        desk, "again", label="y", **{role: {"b.parquet": as_parquet(some)} for role, some in splits.items()}
    )

    def keys(splits, code, size):
        tables = (pq.read_table(pa.py_buffer(content(desk, split))) for split in splits)
        return {(row[code], row[size]) for table in tables for row in table.to_pylist()}

    names = [
        next(key for key, value in rows[0].items() if value == TABLE[0][name]) for name in ("code", "size")
    ]
    assert not keys(first.manifest["sealed"], "code", "size") & keys(readable(added), *names)
    assert states(desk, "first") == SEALED
    is_stale = keys(added.manifest["sealed"], *names) & keys(readable(first), "code", "size")
    assert states(desk, "again") == ["spent" if is_stale else "sealed"]


@scene(first_text)
def test_text_is_known_in_a_table_and_in_a_folder(desk):
    first = dataset(desk, "first")
    secret = sum(split["documents"] for split in first.manifest["sealed"])
    table = as_csv([{"review": line, "y": n % 2} for n, line in enumerate(LINES)])
    folder = {f"reviews/{n % 2}/{n}.txt": line + "\n" for n, line in enumerate(LINES)}
    for name, files, options in ("table", {"a.csv": table}, {"label": "y"}), ("files", folder, {}):
        added = add(desk, name, files, **options)
        assert sum(count for why, count in added.left_out.items() if EXPOSING in why) > secret / 2
        assert added.training_rows + added.rows < len(LINES) - secret / 2
    assert states(desk, "first") == SEALED


@scene()
def test_a_model_is_refused_if_any_ancestor_trained_on_the_panel(desk):
    add_tokens(desk, "first", noise(60, 0), noise(25, 1))
    add_tokens(desk, "second", noise(60, 2), noise(25, 3))
    add_tokens(desk, "third", noise(60, 4), noise(25, 5)[:20] + noise(60, 0)[:5])
    ok(desk.stage("parent", dataset="first"))
    ok(desk.stage("child", dataset="second", arms={"a": {"start": {"sheet": "parent", "arm": "a"}}}))
    start = {"arms": {"a": {"start": {"sheet": "child", "arm": "a"}}}}
    refusal = desk.stage("grandchild", dataset="third", **start)
    assert code(refusal, 422)
    assert "parent" in refusal.text
    ok(desk.stage("grandchild", dataset="first", **start))


@scene(first_text)
def test_datasets_of_an_earlier_version_are_compared_when_the_service_starts(desk, monkeypatch):
    held = documents(desk, dataset(desk, "first").manifest["sealed"][1])
    with monkeypatch.context() as earlier:
        for module in overlaps, screening:
            earlier.setattr(module, "views", lambda *_: [])
        add_tokens(desk, "exposing", held + noise(1, 1), noise(9, 0))
    with desk.service.write() as db:
        db.execute(delete(Survey))
        db.execute(delete(SplitOverlap))
    assert states(desk, "first") == SEALED
    survey_datasets(desk.service)
    assert states(desk, "first") == ["sealed", "spent", "sealed"]


def test_after_a_restore_the_owner_must_vouch_for_new_data(desk, tmp_path):
    assert code(desk.owner("datasets/text/vouch")) == "nothing_to_vouch"
    back_up(desk.service.settings, tmp_path / "backup")
    restore(settings := Settings(home=tmp_path / "restored"), tmp_path / "backup")
    restored = Desk(desk.http, settings, desk.secrets)
    with closing(restored.service):
        add_text(restored, "later", LINES)
        assert (states(restored, "text"), states(restored, "later")) == (SPENT, ["unvouched"] * 3)
        restored.fit(dataset="later", **FRESH)
        assert code(restored.release()) == "unvouched"
        assert code(restored.post("lab-a", "datasets/later/vouch", passphrase="x"), 403)
        assert code(restored.owner("datasets/later/vouch", passphrase="not the passphrase"), 403)
        assert [each["state"] for each in ok(restored.owner("datasets/later/vouch"))["slices"]] == SEALED
        ok(restored.release())
        assert [entry["data"]["name"] for entry in restored.entries("dataset_vouched")] == ["later"]
        verify_ledger(restored.export(), desk.secrets["owner_key"])
    desk.http.app.state.service = desk.service
