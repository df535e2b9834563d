import gzip
import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from keepgate_service.datasets.recipe import DatasetError
from keepgate_service.datasets.text import token_files
from tests.service.datasets.corpus import lines, make, token_documents, token_file

GOOD = token_file(token_documents(6))
COUNT = (len(GOOD) - 64) // 2


def patched(offset, layout, value):
    content = bytearray(GOOD)
    struct.pack_into(layout, content, offset, value)
    return bytes(content)


def test_several_files_are_taken_as_already_split(tmp_path):
    parts = [token_documents(10, seed) for seed in range(4)]
    files = {f"{n}.bin": token_file(part) for n, part in enumerate(parts)}
    files["3.bin"] = token_file(parts[0][:2] + parts[3] + parts[1][:1])
    made = make(tmp_path, files)
    assert [made.documents(split) for split in [made.manifest["training"], *made.held]] == parts
    assert (made.manifest["vocabulary"], made.manifest["tokenizer"], *made.built.left_out.values()) == (
        50,
        None,
        3,
    )


def test_a_mask_chooses_the_targets_but_never_a_start_marker(tmp_path):
    files = {"train.bin": token_file([(0, 5, 6, 7, 1)]), "dev.bin": token_file([(0, 5, 6, 7, 8)])}
    made = make(tmp_path, files, [bytes([1, 0, 1, 1, 0]), bytes([0, 0, 1, 1, 1])], rows=2)
    assert made.arrays(made.manifest["training"])[1].tolist() == [0, 0, 1, 1, 0]
    assert made.documents(made.manifest["panel"]) == [(0, 5, 6, 7)]
    assert made.by_row(made.manifest["panel"])["successor/top1"].tolist() == [1, 1]
    assert (made.manifest["practice"], made.manifest["sealed"]) == (None, [])


def test_one_file_is_split_by_hash(tmp_path):
    documents = token_documents(600)
    made = make(tmp_path, {"all.bin": token_file(documents + documents[:5])}, rows=100)
    training = made.documents(made.manifest["training"])
    assert [split["rows"] for split in made.held] == [100] * 5
    assert len(training) + sum(split["documents"] for split in made.held) == 600
    assert not set(training) & {document for split in made.held for document in made.documents(split)}


@pytest.mark.parametrize(
    ("others", "masks", "cause"),
    [
        ([GOOD[:30]], (), "ends inside"),
        ([GOOD[:-3]], (), "promises"),
        ([patched(8, "<Q", 2**63)], (), "promises"),
        ([patched(4, ">I", 1)], (), "little-endian"),
        ([patched(16, "<I", 2**20)], (), "vocabulary of"),
        ([patched(16, "<I", 60)], (), "share one vocabulary"),
        ([patched(40, "<B", 1)], (), "zeros"),
        ([patched(64, "<H", 2)], (), "must start with id 0"),
        ([patched(70, "<H", 50)], (), "token 3 has id 50"),
        ([token_file([])], (), "no tokens"),
        ([GOOD] * 6, (), "too many"),
        ([GOOD], (), "cannot be the panel"),
        ([token_file(token_documents(6, 1))] * 3, (), "cannot be sealed"),
        ([GOOD], [b"\1" * COUNT], "one for each"),
        ([], [b"\1"], "1 bytes for the"),
        ([], [b"1" * COUNT], "only 0 and 1"),
        ([], [b"\0" * COUNT], "no targets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_cause(tmp_path, others, masks, cause):
    with pytest.raises(DatasetError, match=cause):
        make(tmp_path, {f"{n}.bin": content for n, content in enumerate([GOOD, *others])}, masks)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    edits=st.lists(st.tuples(st.integers(0, len(GOOD) - 1), st.sampled_from([0, 1, 2, 49, 255])), max_size=4),
    length=st.just(len(GOOD)) | st.integers(0, len(GOOD) + 3),
    mask=st.none() | st.lists(st.integers(0, 1), min_size=COUNT, max_size=COUNT).map(bytes) | st.binary(),
)
def test_a_damaged_file_is_refused_or_gives_a_sound_dataset(scratch, edits, length, mask):
    content = bytearray(GOOD + b"\0\0\0")
    for offset, value in edits:
        content[offset] = value
    try:
        made = make(scratch, {"a.bin": content[:length]}, [] if mask is None else [mask])
    except DatasetError:
        return
    for split in [made.manifest["training"], *made.held]:
        tokens, is_target = made.arrays(split)
        assert tokens[0] == 0
        assert tokens.max() < made.manifest["vocabulary"]
        assert is_target.sum() == split["rows"] > 0
        assert not is_target[tokens == 0].any()


def test_shards_and_small_blocks_change_nothing(tmp_path, monkeypatch):
    training, panel = token_documents(40) + [(0, *range(2, 50), 1)], token_documents(9, 1)  # noqa: RUF005
    usual = make(
        tmp_path, splits=[{"a.bin": token_file(training)}, {"b.bin": token_file(panel)}, {}]
    ).manifest
    whole = make(tmp_path, {"a.bin": token_file(training)}).manifest
    monkeypatch.setattr(token_files, "BLOCK_TOKENS", 17)
    shards = {f"{n}.bin": token_file(training[n : n + 3]) for n in range(0, len(training), 3)}
    assert make(tmp_path, splits=[shards, {"b.bin": token_file(panel)}, {}]).manifest == usual
    assert make(tmp_path, {"a.bin": token_file(training)}).manifest == whole


def as_npy(ids):
    np.save(buffer := io.BytesIO(), ids)
    return buffer.getvalue()


def as_llm_c(ids):
    return struct.pack("<3I", 20240520, 1, len(ids)).ljust(1024, b"\0") + ids.astype("<u2").tobytes()


FORMS = {
    "ids.npy": lambda ids: as_npy(ids.astype(">i4")),
    "nanogpt.bin": lambda ids: ids.astype("<u2").tobytes(),
    "llm_c.bin": as_llm_c,
    "packed.bin.gz": lambda ids: gzip.compress(as_llm_c(ids)),
}


@pytest.mark.parametrize("name", FORMS)
def test_ids_give_one_dataset_whatever_their_file(tmp_path, name):
    documents = token_documents(100)
    made = make(tmp_path, {name: FORMS[name](np.concatenate(documents))}, vocabulary=None)
    assert made.manifest == make(tmp_path, {"a.bin": token_file(documents)}).manifest


@pytest.mark.parametrize("is_before", [False, True], ids=["nanoGPT", "llm.c"])
def test_gpt2_ids_are_cut_at_their_separator_and_make_room_for_the_markers(tmp_path, is_before):
    texts = [[n + 2, 0, 1, 7] for n in range(40)]
    ids = np.concatenate([[50256, *text] if is_before else [*text, 50256] for text in texts])
    made = make(tmp_path, {"train.bin": ids.astype("<u2").tobytes()}, vocabulary=None)
    found = [each for split in [made.manifest["training"], *made.held] for each in made.documents(split)]
    assert made.manifest["vocabulary"] == 50259
    assert sorted(each[:5] for each in found) == [(0, n + 2, 50257, 50258, 7) for n in range(40)]


def test_ids_with_no_separator_are_cut_into_equal_documents(tmp_path):
    ids = np.random.default_rng(0).integers(1, 60, (30, 20))
    for name, content, length in ("rows.npy", ids, 20), ("long.npy", np.tile(ids, 5).ravel(), 1024):
        made = make(tmp_path, {name: as_npy(content)}, vocabulary=None, rows=5)
        assert max(map(len, made.documents(made.manifest["training"]))) == length + 1


@pytest.mark.parametrize(
    ("model", "trainer"), [(models.BPE, trainers.BpeTrainer), (models.Unigram, trainers.UnigramTrainer)]
)
def test_a_labs_own_tokenizer_serves_text_and_ids_alike(tmp_path, model, trainer):
    own, texts = Tokenizer(model()), lines(60)
    own.pre_tokenizer = pre_tokenizers.Metaspace()
    own.train_from_iterator(texts, trainer(vocab_size=60, special_tokens=["</s>"], show_progress=False))
    ids = np.concatenate([[*own.encode(text).ids, 0] for text in texts])
    for file in {"a.txt": "\n".join(texts)}, {"a.npy": as_npy(ids)}:
        made = make(tmp_path, file | {"tokenizer.json": own.to_str()}, vocabulary=None)
        assert made.manifest["vocabulary"] == own.get_vocab_size() + 2
        encoded = {(0, *made.tokenizer.encode(text).ids, 1) for text in texts}
        assert set(made.documents(made.manifest["training"])) < encoded


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.bin": GOOD, "b.txt": "plain text"}, "cannot share"),
        ({"a.bin": b"abc"}, "as 16-bit ids"),
        ({"a.npy": as_npy(np.zeros(3))}, "holds float64"),
        ({"a.npy": as_npy(np.arange(9))[:-1]}, "not a whole NumPy array"),
        ({"a.npy": as_npy(np.array([5, -1]))}, "token 1 has id -1"),
        ({"a.npy": as_npy(np.array([5, 100_000]))}, "100,001 token ids"),
        ({"a.safetensors": b"\xff" * 20}, "does not hold just"),
        ({"a.bin": GOOD, "tokenizer.json": "{}"}, "not a file of the `tokenizers` library"),
        ({"tokenizer.json": "{}"}, "no dataset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_bad_files_name_the_cause(tmp_path, files, cause):
    with pytest.raises(DatasetError, match=cause):
        make(tmp_path, files, vocabulary=None)


def test_a_mask_for_a_split_that_has_its_own_is_refused(tmp_path):
    with pytest.raises(DatasetError, match=r"says itself which tokens are targets; leave 0\.mask out"):
        make(tmp_path, {"a.safetensors": b"any"}, [b"any"])
