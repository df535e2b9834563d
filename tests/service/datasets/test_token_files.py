import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepgate_service.datasets.recipe import DatasetError
from tests.service.datasets.corpus import make, token_documents, token_file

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
    assert (made.manifest["vocabulary"], made.manifest["tokenizer"], made.built.duplicates) == (50, None, 3)


def test_a_mask_chooses_the_targets_but_never_a_start_marker(tmp_path):
    files = {"train.bin": token_file([(0, 5, 6, 7, 1)]), "dev.bin": token_file([(0, 5, 6, 7, 8)])}
    made = make(tmp_path, files, [bytes([1, 0, 1, 1, 0]), bytes([0, 0, 1, 1, 1])], rows=2)
    assert made.arrays(made.manifest["training"])[1].tolist() == [0, 0, 1, 1, 0]
    assert made.documents(made.manifest["panel"]) == [(0, 5, 6, 7)]
    assert made.baselines(made.manifest["panel"])["successor"]["hits"] == "11"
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
        ([b"plain text"], (), "cannot share"),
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


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    edits=st.lists(st.tuples(st.integers(0, len(GOOD) - 1), st.sampled_from([0, 1, 2, 49, 255])), max_size=4),
    length=st.just(len(GOOD)) | st.integers(0, len(GOOD) + 3),
    mask=st.none() | st.lists(st.integers(0, 1), min_size=COUNT, max_size=COUNT).map(bytes) | st.binary(),
)
def test_a_damaged_file_is_refused_or_gives_a_sound_dataset(tmp_path_factory, edits, length, mask):
    content = bytearray(GOOD + b"\0\0\0")
    for offset, value in edits:
        content[offset] = value
    try:
        made = make(
            tmp_path_factory.mktemp("fuzz"), {"a.bin": content[:length]}, [] if mask is None else [mask]
        )
    except DatasetError:
        return
    for split in [made.manifest["training"], *made.held]:
        tokens, is_target = made.arrays(split)
        assert tokens[0] == 0
        assert tokens.max() < made.manifest["vocabulary"]
        assert is_target.sum() == split["rows"] > 0
        assert not is_target[tokens == 0].any()
