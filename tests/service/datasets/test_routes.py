import json

import httpx2
import pytest

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.client import ServiceError
from keepgate_service.datasets.recipe import DatasetError
from keepgate_service.datasets.upload import Form
from tests.service.datasets.corpus import lines, make, token_documents, token_file
from tests.support.forking import children
from tests.support.lab import Lab

TEXT = "\n".join(lines(1000))
SETTINGS = {"vocabulary": 300, "rows": 200}
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.txt"\r\n\r\none\ntwo\r\n'


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), max_upload_bytes=2**23) as lab:
        yield lab


@pytest.fixture(scope="module")
def added(lab):
    return lab.author.request(
        "POST", "/v1/datasets", params={"name": "plain"} | SETTINGS, files={"files": ("../../a.txt", TEXT)}
    )


def scratch_empties(lab):
    return lab.eventually(lambda: not list((lab.home / "blobs/scratch").iterdir()))


def test_the_service_builds_what_the_library_builds(lab, added, tmp_path):
    made = make(tmp_path, {"a.txt": TEXT})
    assert added["manifest"] == made.manifest
    assert added["digest"] == sha256_hex(canonical_json(made.manifest))
    assert added["baselines"]["trigram"]["top8"] == made.baselines(made.manifest["panel"])["trigram"]["top8"]
    assert lab.owner.dataset("plain") | {"duplicates": 0, "left_out": {}} == added
    assert scratch_empties(lab)


def test_sealed_files_are_kept_apart_and_their_baselines_are_on_no_record(lab, added):
    manifest = added["manifest"]
    for digest in (split[key] for split in manifest["sealed"] for key in ("file", "baselines", "by_row")):
        assert (lab.home / "sealed" / digest).exists()
        assert not (lab.home / "blobs" / digest).exists()
    (entry,) = (e for e in lab.owner.ledger(kind="dataset_added") if e["data"]["name"] == "plain")
    assert set(entry["data"]["baselines"]) == {
        manifest[split]["baselines"] for split in ("panel", "practice")
    }
    assert json.dumps(lab.owner.dataset("plain")["slices"]).count("top1") == 0
    assert "hits" not in json.dumps(entry)


def test_many_files_and_masks_arrive_in_order(lab, tmp_path):
    documents = [token_documents(5, seed) for seed in range(2)]
    contents = {"train": token_file(documents[0]), "dev": token_file(documents[1])}
    masks = [b"\1" * sum(map(len, each)) for each in documents]
    made = make(tmp_path, contents, masks, rows=14287)
    for name, content in (contents | {"0.mask": masks[0], "1.mask": masks[1]}).items():
        (tmp_path / name).write_bytes(content)
    sent = lab.author.add_dataset(
        "ids", tmp_path / "train", tmp_path / "dev", masks=[tmp_path / "0.mask", tmp_path / "1.mask"]
    )
    assert sent["manifest"] == made.manifest
    for number, line in enumerate(lines(1100, seed=1)):
        (tmp_path / f"{number}.txt").write_text(line)
    manifest = lab.author.add_dataset("many", *sorted(tmp_path.glob("*.txt")), by="file")["manifest"]
    splits = [manifest["training"], manifest["panel"], manifest["practice"], *manifest["sealed"]]
    assert sum(split["documents"] for split in splits) == 1100


@pytest.mark.parametrize(
    ("params", "body", "status", "cause"),
    [
        ({"name": "plain"}, {"files": {"files": ("a.txt", TEXT)}}, 409, "never changes"),
        ({"name": "../up"}, {"files": {"files": ("a.txt", TEXT)}}, 422, "name"),
        ({"vocabulary": 100}, {"files": {"files": ("a.txt", TEXT)}}, 422, "vocabulary"),
        ({}, {"json": {"text": TEXT}}, 422, "multipart"),
        ({}, {"files": {"files": ("a.jsonl", "{}")}}, 422, "a.jsonl line 1"),
        ({}, {"content": PART + PART, "headers": FORM}, 422, "cut short"),
        ({}, {"content": b"x" * (2**23 + 1), "headers": FORM}, 413, "at most"),
    ],
    ids=range(7),
)
def test_a_refused_upload_leaves_nothing(lab, added, params, body, status, cause):
    with pytest.raises(ServiceError, match=cause) as refusal:
        lab.author.request("POST", "/v1/datasets", params={"name": "refused"} | params, **body)
    assert refusal.value.status == status
    assert "refused" not in [dataset["name"] for dataset in lab.owner.datasets()]
    assert scratch_empties(lab)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (PART.replace(b'name="files"', b'name="file"') + b"--b--\r\n", "`files`"),
        (PART + b'--b\r\nContent-Disposition: form-data; name="by"\r\n\r\nfile\r\n--b--\r\n', "query string"),
        (b"--b\r\n: :\r\n", "not valid"),
        (PART.replace(b"\r\n\r\n", b"\r\nContent-Transfer-Encoding: BASE64\r\n\r\n"), "as it is"),
    ],
    ids=range(4),
)
def test_a_bad_form_names_the_cause(tmp_path, body, cause):
    form = Form("b", tmp_path)
    form.take(body)
    with pytest.raises(DatasetError, match=cause):
        form.inputs()


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_form_gives_the_same_files_wherever_its_body_is_cut(tmp_path, size):
    body, form = PART + PART.replace(b"one\ntwo", b"") + b"--b--\r\n", Form("b", tmp_path)
    for start in range(0, len(body), size):
        form.take(body[start : start + size])
    files = [(file.name, file.path.read_bytes()) for file in form.inputs().files]
    assert files == [("a.txt", b"one\ntwo"), ("a.txt", b"")]


def test_only_a_lab_adds_datasets(lab):
    url, files = f"{lab.url}/v1/datasets?name=other", {"files": ("a.txt", TEXT)}
    assert httpx2.post(url, files=files, trust_env=False).status_code == 401
    with pytest.raises(ServiceError) as refusal:
        lab.owner.request("POST", url, files=files)
    assert refusal.value.status == 403


def test_a_build_that_is_cut_off_leaves_nothing_and_frees_the_name(lab, tmp_path):
    path = tmp_path / "long.txt"
    path.write_text("\n".join(f"{n} {line}" for n, line in enumerate(lines(1000) * 100)))

    def give_up(stage, done, total):
        if stage == "reading":
            for builder in children(lab.service.process):
                builder.suspend()
            raise KeyboardInterrupt

    def kill(stage, done, total):
        if stage == "reading":
            for builder in children(lab.service.process):
                builder.kill()

    for interrupt, error in (give_up, KeyboardInterrupt), (kill, ServiceError):
        with pytest.raises(error):
            lab.author.add_dataset("cut", path, progress=interrupt)
        assert scratch_empties(lab)
        assert lab.eventually(lambda: not children(lab.service.process))
    assert lab.add_dataset("cut", TEXT)["name"] == "cut"
