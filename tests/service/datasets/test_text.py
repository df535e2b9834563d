import bz2
import io
import json
import unicodedata
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from keepgate_service.datasets import json_records
from keepgate_service.datasets.inputs import Inputs
from keepgate_service.datasets.recipe import DatasetError, Recipe
from keepgate_service.datasets.text.reading import read_documents
from tests.service.datasets.corpus import saved

CLEAN = "Le café ferme.\nПривет, мир\n\n  字下げ\n"
SAVED = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank lines around": f"\n \n{CLEAN}\n\t\n",
    "trailing blanks": CLEAN.replace("\n", " \t\n"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
}
DOCUMENTS = {
    "line": ["Le café ferme.", "Привет, мир", "  字下げ"],
    "paragraph": ["Le café ferme.\nПривет, мир", "  字下げ"],
    "file": [CLEAN.rstrip()],
}


def read(folder, content, name="corpus.txt", skipped=None, **recipe):
    (file,) = Inputs(saved(folder, {name: content})).unpacked().files
    return list(read_documents(file, Recipe(**recipe), Counter() if skipped is None else skipped))


@pytest.mark.parametrize("by", DOCUMENTS)
@pytest.mark.parametrize("text", [CLEAN, *SAVED.values()], ids=["clean", *SAVED])
def test_text_reads_the_same_however_it_was_saved(tmp_path, text, by):
    assert [document.decode() for document in read(tmp_path, text, by=by)] == DOCUMENTS[by]


@pytest.mark.parametrize("name", ["corpus.jsonl", "CORPUS.NDJSON", "corpus.txt"])
def test_json_lines_are_known_by_name_or_by_content(tmp_path, name):
    text = '\ufeff{"id": 1, "text": "one\\ntwo"}\r\n\r\n{"text": "cafe\\u0301"}\r\n{"text": " "}\r\n'
    assert read(tmp_path, text, name) == [b"one\ntwo", "café".encode()]


def test_a_chat_alternates_context_and_the_assistants_words(tmp_path):
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "Assistant", "content": "Hello"},
        {"role": "assistant", "content": None},
        {"role": "user", "content": "Bye"},
    ]
    records = [{"messages": messages}, {"messages": messages[:2]}, {"messages": messages[:1]}]
    long, short = read(tmp_path, "\n".join(map(json.dumps, records)), "chat.jsonl")
    assert short.split(b"\xff") == [b"", b"user:\nHi\nassistant:\n", b"Hello"]
    assert long.split(b"\xff") == [*short.split(b"\xff"), b"\nassistant:\n\nuser:\nBye"]


def packed(content, compression):
    return pa.Codec(compression).compress(content.encode(), asbytes=True)


def as_parquet(columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


TEXTS = ["one, two", "café"]
RECORDS = [{"content": text, "id": 1} for text in TEXTS]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt.gz", packed("\n".join(TEXTS), "gzip"), {}),
        ("a.txt.bz2", bz2.compress("\n".join(TEXTS).encode(), 1), {}),
        ("a.jsonl.zst", packed("\n".join(map(json.dumps, RECORDS)), "zstd"), {"field": "content"}),
        ("a.json", json.dumps(RECORDS, indent=2), {"field": "content"}),
        ("a.txt", json.dumps([{"text": text} for text in TEXTS]), {}),
        ("a.json", json.dumps(TEXTS), {}),
        ("a.parquet", as_parquet({"id": [1, 2], "text": TEXTS}), {}),
        ("a.csv", 'id,body\r\n1,"one, two"\r\n2,café\r\n', {"field": "body"}),
        ("a.txt", "\n".join(TEXTS).encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=range(9),
)
def test_every_form_gives_the_same_documents(tmp_path, name, content, options):
    assert read(tmp_path, content, name, **options) == [text.encode() for text in TEXTS]


def test_a_long_array_is_read_a_piece_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "CHUNK_BYTES", 7)
    assert len(read(tmp_path, json.dumps(RECORDS * 9), "a.json", field="content")) == 18


def chats(*roles):
    return "\n".join(json.dumps({"messages": [{"role": role, "content": "Hello"}]}) for role in roles)


def test_records_with_nothing_to_predict_are_counted_by_their_cause(tmp_path):
    skipped = Counter()
    content = '{"text": null}\n' + chats("asistant", *["assistant"] * 3)
    assert len(read(tmp_path, content, "a.jsonl", skipped)) == 3
    assert skipped == {
        "records of a.jsonl with no text": 1,
        "chats of a.jsonl in which `assistant` says nothing (their roles are asistant)": 1,
    }
    assert len(read(tmp_path, chats("model", "Model"), "a.jsonl", role="model")) == 2


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "café\n".encode("cp1252"), "a.txt is not UTF-8"),
        ("a.txt", "text\n".encode("utf-16"), "a.txt is not UTF-8"),
        ("a.txt", "text\n".encode("utf-16-le"), "line 1 holds a NUL"),
        ("a.txt.gz", packed("text", "gzip")[:-5], "cannot be unpacked"),
        ("a.txt", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        ("a.xlsx", b"PK\x03\x04", "save the sheet as CSV"),
        ("a.csv", "text,label\none,1\n", "a.csv is a table"),
        ("a.parquet", as_parquet({"x": [1]}), "--label"),
        ("a.parquet", as_parquet({"text": TEXTS})[:-9], "not a whole Parquet file"),
        ("a.txt", '{"content": "one"}\n', "but content; name the text with --field"),
        ("a.json", '[\n{"text": "one"},\n{"te', "record 2 is not JSON, or is cut short"),
        ("a.jsonl", '{"text": "one"}\n\n{"text": "tw', "line 3 is not a JSON object"),
        ("a.jsonl", '{"text": "\\ud800"}', "line 1: text holds half of a surrogate pair"),
        ("a.jsonl", '{"text": "a", "deep": ' + "[" * 5000, "line 1 is not a JSON object"),
        ("a.jsonl", '{"text": 7}', "line 1: text: .* string"),
        ("a.jsonl", '{"messages": [{"content": "one"}]}', "messages.0.role"),
        ("a.jsonl", chats("model", "model", "assistant"), r"most of 3 .* 2 chats .* are model.* --role"),
    ],
    ids=range(17),
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(DatasetError, match=cause):
        read(tmp_path, content, name)
