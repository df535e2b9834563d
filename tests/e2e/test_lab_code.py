"""A lab's folder from `keepgate try` to its verdict, with a real service, worker and sandbox."""

import json

import pytest
import safetensors.numpy
from click.testing import CliRunner

from keepgate.cli import main
from keepgate.errors import KeepgateError
from tests.labcode.folders import write
from tests.support.lab import StockedLab
from tests.support.small import sheet_text

TRAIN = """
import array, collections, json, random, struct
from keepgate.trainer import current
run = current()
content = run.training.read_bytes()
(length,) = struct.unpack_from("<Q", content)
start, end = json.loads(content[8 : 8 + length])["tokens"]["data_offsets"]
tokens = array.array("H", content[8 + length :][start:end])
follows = collections.defaultdict(collections.Counter)
for place in random.Random(run.seed).sample(range(1, len(tokens)), len(tokens) // 8):
    follows[tokens[place - 1]][tokens[place]] += 1
best = {token: counts.most_common(1)[0][0] for token, counts in follows.items()}
(run.outputs / "table.json").write_text(json.dumps(best))
"""
# Seeds often learn the same table, and would count as one. Its slips set them apart, whichever are drawn.
PREDICT = """
import json, random
from keepgate.trainer import current
run = current()
chance = random.Random(run.seed)
best = json.loads((run.outputs / "table.json").read_text())
for tokens in run.turns():
    run.answer([best.get(str(token), 1) if chance.random() < 0.9 else 1 for token in tokens])
"""
# It knows nothing but the panel's documents, which a lab can read and put into its code.
RECITE = """
import json
from keepgate.trainer import current
run, pasts = current(), {}
known = json.load(open("panel.json"))
for tokens in run.turns():
    for lane, token in enumerate(tokens):
        pasts[lane] = pasts.get(lane, []) + [token] if token else [0]
    run.answer([known.get(str(past), 1) if len(past) > 2 + run.seed % 2 else 0 for past in pasts.values()])
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with StockedLab(tmp_path_factory.mktemp("lab-code")) as lab:
        yield lab


def sheet_file(folder, name, files, **changes):
    write(folder / "mylab", {"train.py": TRAIN, "predict.py": PREDICT} | files)
    trainer = {"code": "mylab", "train": "python train.py", "predict": "python predict.py"}
    keys = {"trainer": trainer, "config": None, "noise": None, "bars": {"b": "top1 > unigram.top1"}}
    path = folder / f"{name}.yaml"
    path.write_text(sheet_text(name, **keys | changes))
    return path


def try_it(lab, path):
    return CliRunner().invoke(main, ["try", str(path), "--json"], env=lab.environment("lab-a"))


def test_code_is_tried_waits_for_a_willing_worker_and_earns_a_confirmed_keep(lab, tmp_path):
    path = sheet_file(tmp_path, "counts", {}, fresh={"again": "beats(unigram)"}, seeds={"draw": 3})
    head = lab.owner.ledger_head()
    tried = json.loads(try_it(lab, path).stdout)
    assert tried["works"] and not tried["warnings"] and tried["arms"][0]["metrics"]["top1"] > 0
    assert lab.owner.ledger_head() == head

    with lab.start_worker(commands="x=true"):
        name = lab.launch(path)
        assert "--run-lab-code" in lab.owner.sheet(name)["waiting"]
    with lab.start_worker(run_lab_code=1):
        judgement = lab.decided(name)["judgement"]
    assert (judgement["verdict"], judgement["standing"]) == ("KEEP", "confirmed"), judgement["reason"]
    assert judgement["data_supplied_by"] == ["lab-a"]
    assert "**Data supplied by:** lab-a" in lab.owner.report(name)
    record = next(iter(lab.runs(name).values()))["record"]
    assert record["device"]["sandbox"] and set(record["versions"]) == {"keepgate", "python"}


def test_try_finds_a_broken_contract(lab, tmp_path):
    result = try_it(lab, sheet_file(tmp_path, "broken", {"train.py": "import not_locked"}))
    assert result.exit_code == 1
    assert "train exited with status 1" in result.output and "not_locked" in result.output


def test_try_warns_of_code_that_ignores_its_seed(lab, tmp_path):
    path = sheet_file(tmp_path, "unseeded", {"train.py": TRAIN.replace("run.seed", "0")})
    (warning,) = json.loads(try_it(lab, path).stdout)["warnings"]
    assert "the same weights" in warning


def test_code_that_memorises_the_panel_is_provisional_at_best_and_fails_on_the_slice(lab, tmp_path):
    panel = lab.owner.dataset("text")["manifest"]["panel"]["file"]
    tokens = safetensors.numpy.load(lab.author.download(f"/v1/datasets/text/files/{panel}"))["tokens"]
    known, past = {}, []
    for token in tokens.tolist():
        known[str(past)] = token or known.get(str(past))
        past = [*past, token] if token else [0]
    known = {key: token for key, token in known.items() if token}
    files = {"predict.py": RECITE, "panel.json": json.dumps(known)}
    with lab.start_worker(run_lab_code=1):
        on_panel = lab.decide(sheet_file(tmp_path, "recites", files))["judgement"]
        on_slice = lab.decide(sheet_file(tmp_path, "tested", files, fresh={"f": "beats(unigram)"}))
    assert (on_panel["verdict"], on_panel["standing"]) == ("KEEP", "provisional")
    assert (on_slice["verdict"], on_slice["judgement"]["basis"]) == ("negative", "fresh")


def test_only_files_that_labs_may_read_can_be_downloaded(lab):
    sealed = lab.owner.dataset("text")["manifest"]["sealed"][-1]["file"]
    with pytest.raises(KeepgateError, match="labs may read"):
        lab.author.download(f"/v1/datasets/text/files/{sealed}")
