import hashlib
import json
import random
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from keepgate_service.datasets.content.index import Index
from keepgate_service.datasets.lanes import LANES, by_hash
from keepgate_service.datasets.recipe import DatasetError
from keepgate_service.datasets.text import bpe, tokens
from keepgate_service.datasets.text.own_tokenizer import MARKERS
from tests.service.datasets.corpus import lines, make

LINES = lines(2000)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make(tmp_path_factory.mktemp("made"), {"a.txt": "\n".join(LINES + LINES[:7])})


def test_each_document_is_in_exactly_one_split(made):
    training = made.texts(made.manifest["training"])
    held = [made.texts(split) for split in made.held]
    whole = training + [text for texts in held for text in texts[:-1]]
    left = set(LINES) - set(whole)
    assert len(whole) + len(left) == len(LINES)
    # The last document of a held-out split is cut at the last row, and the rest of it goes unused.
    assert len(left) == len(held)
    assert all(any(line.startswith(texts[-1]) for line in left) for texts in held)
    assert training == [line for line in LINES if line in set(training)]
    assert made.built.duplicates == 7


def test_the_panel_and_four_slices_have_exactly_the_rows_asked_for(made):
    assert [int(made.arrays(split)[1].sum()) for split in made.held] == [200] * 5
    assert [split["rows"] for split in made.held] == [200] * 5


def test_all_but_the_start_markers_are_targets(made):
    tokens, is_target = made.arrays(made.manifest["training"])
    assert (tokens.dtype, is_target.dtype) == (np.uint16, np.uint8)
    assert np.array_equal(is_target, tokens != 0)
    assert all(each.index(1) == len(each) - 1 for each in made.documents(made.manifest["training"]))
    assert tokens.max() < made.manifest["vocabulary"] == 300


def test_files_are_named_by_their_digests(made):
    for path in made.folder.iterdir():
        assert hashlib.sha256(path.read_bytes()).hexdigest() == path.name
        assert path.name in json.dumps(made.manifest)


def test_the_manifest_depends_on_the_documents_alone(made, tmp_path):
    records = "\n".join(json.dumps({"text": line}) for line in LINES[900:])
    again = make(tmp_path, {"b.txt": "\r\n".join(LINES[:900]), "empty.txt": "", "c.jsonl": records})
    assert again.manifest == made.manifest


def test_the_tokenizer_learns_nothing_from_held_out_text(tmp_path):
    # Each line repeats a letter of its own, which is then the commonest pair of bytes in the corpus.
    letters = [chr(0x400 + n) for n in range(200)]
    made = make(tmp_path, {"a.txt": "\n".join(letter * 30 for letter in letters)}, vocabulary=4096, rows=100)
    held = {text[0] for split in made.held for text in made.texts(split)} & set(letters)
    merged = {letter for letter in letters if len(made.tokenizer.encode(letter).ids) == 1}
    assert len(held) >= 5
    assert len(merged) > 100
    assert not held & merged


def test_text_that_spells_a_marker_stays_text(tmp_path):
    spelled = [f"{n} {MARKERS[0]}x{MARKERS[1]}" for n in range(300)]
    made = make(tmp_path, {"a.txt": "\n".join(spelled)})
    assert set(made.texts(made.manifest["training"])) <= set(spelled)
    assert min(made.tokenizer.encode("".join(MARKERS)).ids) > 1


def test_text_that_holds_the_separator_keeps_its_documents_apart(tmp_path):
    made = make(tmp_path, {"a.txt": "\n".join(f"{n} {bpe.SEPARATOR} each" for n in range(300))})
    training = made.texts(made.manifest["training"])
    assert len(training) == made.manifest["training"]["documents"] > 100
    assert all(text.endswith(" \N{GREEK CAPITAL LETTER OMEGA} each") for text in training)


def test_a_prompt_encodes_as_a_document_did(made):
    training = made.manifest["training"]
    assert made.tokenizer.encode(made.texts(training)[0]).ids == list(made.documents(training)[0][1:-1])
    assert made.tokenizer.encode("cafe\u0301").ids == made.tokenizer.encode("café").ids


def test_long_documents_without_spaces_come_back_whole(tmp_path):
    texts = [f"{n}" + "語😀x" * 9000 + " end" * 9000 for n in range(4)]
    made = make(tmp_path, {f"{n}.txt": text for n, text in enumerate(texts)}, by="file")
    training = made.texts(made.manifest["training"])
    assert len(training) >= 2
    assert set(training) < set(texts)


def test_only_the_assistants_tokens_are_targets(tmp_path):
    chats = [
        {
            "messages": [
                {"role": "user", "content": f"ASK {line.upper()}"},
                {"role": "assistant", "content": line},
            ]
        }
        for line in LINES[:400]
    ]
    made = make(tmp_path, {"chat.jsonl": "\n".join(map(json.dumps, chats))})
    tokens, is_target = made.arrays(made.manifest["training"])
    targets = tokens[is_target == 1]
    replies = [
        made.tokenizer.decode(each[:-1].tolist())
        for each in np.split(targets, np.flatnonzero(targets == 1)[:-1] + 1)
    ]
    assert len(replies) == made.manifest["training"]["documents"]
    assert set(replies) < set(LINES)
    assert made.manifest["panel"]["rows"] == 200


@pytest.mark.parametrize("count", [2, 3, 7, 30])
def test_a_small_corpus_gets_smaller_and_fewer_splits(tmp_path, count):
    made = make(tmp_path, {"a.txt": "\n".join(LINES[:count])}, rows=14287)
    assert all(split["rows"] > 0 for split in made.held)
    assert made.manifest["training"]["documents"] >= count // 2
    assert sum(split["documents"] for split in [made.manifest["training"], *made.held]) == count


@pytest.mark.parametrize("text", ["", "same\nsame\n"])
def test_fewer_than_two_documents_are_refused(tmp_path, text):
    with pytest.raises(DatasetError, match="two or more different documents"):
        make(tmp_path, {"a.txt": text})


def candidates(keys, sizes):
    return by_hash(np.arange(len(keys)), keys, sizes, "").candidates


@pytest.mark.parametrize("lane", range(1, LANES))
def test_one_huge_document_moves_no_lane_into_anothers_role(lane):
    fingerprints, sizes = np.arange(1000), np.full(1000, 10)
    sizes[lane] = 10**6
    heads = candidates(fingerprints, sizes)
    assert [set(fingerprints[head] % LANES) for head in heads] == [{each} for each in range(LANES)]
    assert lane not in np.concatenate(heads)


def test_with_an_empty_practice_lane_no_sealed_lane_takes_its_place():
    fingerprints = np.flatnonzero(np.arange(1000) % LANES != 1)
    assert len(candidates(fingerprints, np.full(len(fingerprints), 10))) == 1


def test_a_real_text_fills_every_split_at_full_size(tmp_path):
    sources = {file.name: file.read_bytes() for file in Path(sysconfig.get_path("stdlib")).glob("[a-p]*.py")}
    made = make(tmp_path, dict(sorted(sources.items())), by="paragraph", vocabulary=4096, rows=14287)
    assert [split["rows"] for split in made.held] == [14287] * 5
    scores = made.baselines(made.manifest["panel"])
    assert 200 < scores["unigram"]["top1"] < scores["successor"]["top1"] < scores["trigram"]["top1"]


def test_a_split_has_the_bytes_that_the_library_would_write(made):
    for split in made.manifest["training"], made.manifest["panel"]:
        tokens, is_target = made.arrays(split)
        written = safetensors.numpy.save({"tokens": tokens, "is_target": is_target}, {"format": "1"})
        assert hashlib.sha256(written).hexdigest() == split["file"]


def test_small_batches_change_nothing(tmp_path, monkeypatch):
    files = {f"{n}.txt": "\n".join(LINES[n * 9 : n * 9 + 9]) for n in range(60)}
    usual = make(tmp_path, files, by="file").manifest
    monkeypatch.setattr(tokens, "BATCH_TOKENS", 100)
    monkeypatch.setattr(tokens, "PIECE_TOKENS", 100)
    monkeypatch.setattr(tokens, "BATCH_DOCUMENTS", 7)
    assert make(tmp_path, files, by="file").manifest == usual


def test_each_row_has_its_document_its_subsets_and_the_baselines_results(tmp_path):
    made = make(tmp_path, {"a.txt": "\n".join(LINES)}, subset=["doors=\\bdoor\\b", "ends=ids:1"])
    assert made.manifest["terms"]["subsets"] == ["successor_hit", "successor_miss", "novel", "doors", "ends"]
    for split in made.held:
        by_row, scores = made.by_row(split), made.baselines(split)["trigram"]
        documents, (ids, is_target) = made.documents(split), made.arrays(split)
        sizes = [len(document) - 1 for document in documents]
        assert sorted(np.bincount(by_row["unit"])) == sorted(sizes)
        has_door = ["door" in text.split() for text in made.texts(split)]
        assert np.array_equal(by_row["subset/doors"], np.repeat(has_door, sizes))
        assert np.array_equal(by_row["subset/ends"], ids[is_target == 1] == 1)
        assert np.array_equal(by_row["subset/successor_hit"], by_row["successor/top1"])
        assert np.array_equal(by_row["subset/successor_miss"], 1 - by_row["successor/top1"])
        assert scores["top8"] == by_row["trigram/top8"].sum()
        assert scores["top1[doors]"] == (by_row["trigram/top1"] & by_row["subset/doors"]).sum()
        assert scores["rows[novel]"] == by_row["subset/novel"].sum()


@pytest.mark.parametrize(
    ("subset", "cause"),
    [
        ("novel=a", "already"),
        ("a=(", "subset a"),
        ("a=ids:x", "list ids"),
        ("a=zebra", "no rows in the panel"),
    ],
)
def test_a_subset_that_selects_nothing_is_refused(tmp_path, subset, cause):
    with pytest.raises(DatasetError, match=cause):
        make(tmp_path, {"a.txt": "\n".join(LINES[:50])}, subset=[subset])


def test_text_may_come_already_split_and_is_then_kept_whole(tmp_path):
    parts = [LINES[:300], LINES[300:340], [], LINES[340:380] + LINES[:5]]
    splits = [{f"{n}.txt": "\n".join(part)} if part else {} for n, part in enumerate(parts)]
    made = make(tmp_path, splits=splits, rows=None)
    assert made.manifest["practice"] is None
    assert [made.texts(split) for split in made.held] == [LINES[300:340], LINES[340:380]]
    assert made.built.left_out == {"documents of 3.txt that repeat documents of the earlier files": 5}


def test_a_small_index_that_a_full_disk_did_not_take_is_an_error():
    with pytest.raises(OSError, match="No space"):
        Index(np.arange(3, dtype=np.uint64), 8, 1, 3).save(Path("/dev/full"))


def test_no_sealed_document_has_its_twin_in_a_split_that_labs_can_read(tmp_path):
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklmnop", k=5)) for _ in range(300)]
    stems = [" ".join(chance.choices(words, k=30)) for _ in range(300)]
    lines = [f"{stem} one" for stem in stems] + [f"{stem} two" for stem in stems[::2]]
    made = make(tmp_path, {"a.txt": "\n".join(lines)}, rows=None, vocabulary=400)

    def stems_in(*splits):
        return {text.strip()[:-4] for split in splits for text in made.texts(split)}

    sealed = stems_in(*made.manifest["sealed"])
    assert len(sealed) > 10
    assert not sealed & stems_in(*(made.manifest[role] for role in ("training", "panel", "practice")))
