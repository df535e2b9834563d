import json
import os
from pathlib import Path

import pytest

from keepgate.errors import KeepgateError
from keepgate.fitness.report import assess
from keepgate.rules.results import Scores
from keepgate.rules.results_file import judge_files
from keepgate.rules.verdict import with_words
from keepgate.sheet.datasets import DatasetFacts
from tests.support.sheets import COMMAND, sheet_text, staged

# A folder of NAME.yaml and NAME.results.json, with their verdicts in expected.json.
CASES = os.environ.get("KEEPGATE_TEST_CASES")


def results_text(last=100, seeds=(1, 2)):
    runs = [
        {
            "arm": "A",
            "seed": seed,
            "model": f"m{seed}",
            "checkpoints": {last: {"top1": 500, "hits": "0110", "loss": seed}},
        }
        for seed in seeds
    ]
    return json.dumps({"baselines": {"unigram": {"top1": 100, "hits": "0011"}}, "runs": runs})


@pytest.mark.skipif(not CASES, reason="KEEPGATE_TEST_CASES names no folder of cases")
@pytest.mark.parametrize("name", ["k16", "gates", "m1", "paired", "faults"])
def test_an_outside_case_can_be_staged_and_gets_its_verdict(name):
    text, expected = (
        Path(CASES, f"{name}.yaml").read_bytes(),
        json.loads(Path(CASES, "expected.json").read_text())[name],
    )
    judgement = with_words(judge_files(text, Path(CASES, f"{name}.results.json").read_bytes()))
    assert judgement["verdict"] == expected["verdict"]
    assert judgement["arms"].keys() == expected["arms"].keys()
    for arm, facts in expected["arms"].items():
        assert facts.items() <= judgement["arms"][arm].items()
    baselines = {"unigram": Scores({"top1": 954, "top8": 4000}), "successor": Scores({"top1": 3482})}
    dataset = DatasetFacts("d", 4096, 900_000, 14_287, baselines)
    assert not assess(staged(text, dataset), dataset).refused


@pytest.mark.parametrize(
    ("sheet", "results", "verdict"),
    [
        (sheet_text(), results_text().encode("utf-8-sig"), "KEEP"),
        (sheet_text(), results_text().replace("500", "1.1e2"), "KEEP"),
        (sheet_text(), results_text().replace("500", "109.9999999999999999999"), "negative"),
        (sheet_text(), results_text().replace("500", "NaN"), "blocked"),
        (sheet_text(), results_text().replace("500", "null"), "blocked"),
        (sheet_text(), results_text(last=99), "blocked"),
        (sheet_text(config={}), results_text(last=2068), "KEEP"),
        (sheet_text(config={}, checkpoints=[50]), results_text(last=50), "blocked"),
        (sheet_text(seeds={"draw": 2}), results_text(seeds=(77, 0)), "KEEP"),
        (sheet_text(seeds={"draw": 3}), results_text(seeds=(77, 0)), "blocked"),
        (sheet_text(bars={"b": "wins(unigram) == 1 and losses(unigram) == 1"}), results_text(), "KEEP"),
    ],
    ids=lambda _: "",
)
def test_a_results_file_is_judged_as_the_service_would(sheet, results, verdict):
    assert judge_files(sheet, results).verdict == verdict


@pytest.mark.parametrize(
    ("results", "words"),
    [
        (results_text()[:-1], "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "results look like"),
        ("", "is empty"),
        (f"\n// by hand\n{results_text()}", "line 2: this is not valid JSON at `// by hand`"),
        (results_text().replace('"model"', '"modle"'), "runs.0.modle: unknown key; did you mean `model`"),
        (results_text().replace('"arm": "A", ', ""), "runs.0.arm: this key is missing"),
        (results_text(seeds=("1", "2")), "runs.0.seed: this is text"),
        (results_text().replace('"A"', '"a"'), "did you mean `A`"),
        (results_text().replace("unigram", "unigrams"), "did you mean `unigram`"),
        (results_text(seeds=(1, 3)), "no seed 3"),
        (results_text(seeds=(1, 1)), "listed twice"),
        (results_text().replace('"top1": 500', '"top1": 1, "top1": 500'), "given twice"),
        (results_text().replace("500", "true"), "step 100, top1: a metric must be a number"),
        (results_text().replace("0011", "00110"), "rows here"),
        (results_text().replace("0011", "yes"), "0 or 1"),
        (
            results_text().replace("{", '{"subsets": {"novel": [1, 2, 3, 4]}, ', 1),
            "subset novel must have a 0",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_results_file_is_refused_with_the_cause(results, words):
    with pytest.raises(KeepgateError, match=r"^r\.json: ") as refusal:
        judge_files(sheet_text(), results, "s.yaml", "r.json")
    assert words in str(refusal.value)


@pytest.mark.parametrize(("control", "verdict"), [("unigram", "KEEP"), ("majority", "blocked")])
def test_a_tables_range_binds_a_command_only_if_it_runs_on_a_table(control, verdict):
    sheet = sheet_text(
        trainer=COMMAND | {"metrics": ["accuracy"]}, controls=[control], bars={"b": "accuracy > 0.5"}
    )
    assert judge_files(sheet, results_text().replace('"top1": 500', '"accuracy": 93')).verdict == verdict


def test_a_sheet_that_extends_another_is_judged_with_the_file_beside_it(tmp_path):
    (tmp_path / "notes.yaml").write_text("- not a sheet")
    (tmp_path / "any name.yml").write_text(sheet_text())
    child, file = "name: harder\nextends: trial\nnoise: 401\n", str(tmp_path / "harder.yaml")
    assert judge_files(child, results_text(), file).verdict == "negative"
    with pytest.raises(KeepgateError, match="must be in the same folder"):
        judge_files(child.replace("trial", "absent"), results_text(), file)
