import gzip
import json
import unicodedata

import pytest

from keepgate_service.datasets.recipe import DatasetError
from keepgate_service.datasets.text import read_documents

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


def read(folder, content, name="corpus.txt", by="line"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_documents(folder / name, by))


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


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "café\n".encode("cp1252"), "a.txt is not UTF-8"),
        ("a.txt", "text\n".encode("utf-16"), "a.txt is not UTF-8"),
        ("a.txt", "text\n".encode("utf-16-le"), "line 1 .* UTF-16"),
        ("a.txt.gz", gzip.compress(b"text\n"), "compressed"),
        ("a.json", '[\n{"text": "one"}\n]', "line 1 is not a JSON object"),
        ("a.jsonl", '{"text": "one"}\n\n{"text": "tw', "line 3 is not a JSON object"),
        ("a.jsonl", '{"text": "\\ud800"}', "line 1 is not a JSON object"),
        ("a.jsonl", '{"text": "a", "deep": ' + "[" * 5000, "line 1 is not a JSON object"),
        ("a.jsonl", '{"body": "one"}', 'neither "text" nor "messages"'),
        ("a.jsonl", '{"text": 7}', "line 1: text: .* string"),
        ("a.jsonl", '{"messages": [{"content": "one"}]}', "messages.0.role"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(DatasetError, match=cause):
        read(tmp_path, content, name)
