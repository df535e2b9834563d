import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from keepgate.manifest import Manifest
from keepgate.tables import BadPredictions, score_predictions, write_inputs

SPLIT = {"file": "0" * 64, "rows": 4}


def prepared(folder, labels, classes=()):
    pq.write_table(pa.table({"x": range(len(labels)), "y": labels}), folder / "split")
    return Manifest(
        format=2,
        training=SPLIT,
        panel=SPLIT | {"baselines": ""},
        practice=None,
        sealed=[],
        label="y",
        task="classify" if classes else "regress",
        classes=classes,
    )


def score(folder, labels, classes, predictions):
    manifest = prepared(folder, labels, classes)
    if isinstance(predictions, str):
        (path := folder / "predictions.csv").write_text(predictions)
    else:
        pq.write_table(pa.table(predictions), path := folder / "predictions.parquet")
    return score_predictions(manifest, (folder / "split").read_bytes(), path)


def test_the_inputs_hold_no_label(tmp_path):
    write_inputs(prepared(tmp_path, ["secret"] * 4), tmp_path / "split", tmp_path / "inputs")
    assert pq.read_table(tmp_path / "inputs").to_pydict() == {"x": [0, 1, 2, 3]}
    assert b"secret" not in (tmp_path / "inputs").read_bytes()


@pytest.mark.parametrize(
    ("labels", "classes", "predictions"),
    [
        ([0, 0, 1, 1], ("0", "1", "2"), {"prediction": [0.0, 1.0, 1.0, 1.0]}),
        ([0, 0, 1, 1], ("0", "1"), ",prediction\n0,0.0\n1,1\n2,1\n3,1\n"),
        ([0, 0, 1, 1], ("0", "1"), {"prediction": [False, True, True, True]}),
        ([False, False, True, True], ("false", "true"), "prediction\nFalse\nTrue\n1\ntrue\n"),
        ([1e-5, 1e-5, 1e-7, 1e-7], ("1e-7", "0.00001"), "prediction\n1e-05\n1e-07\n1e-07\n1e-7\n"),
        (["NA", "NA", "007", "007"], ("007", "NA"), "prediction\nNA\n007\n007\n007\n"),
    ],
)
def test_classes_score_the_same_however_they_are_written(tmp_path, labels, classes, predictions):
    scored = score(tmp_path, labels, classes, predictions)
    assert scored.metrics == {"rows": 4, "accuracy": 0.75, "macro_f1": pytest.approx((2 / 3 + 4 / 5) / 2)}
    assert scored.by_row["accuracy"].tolist() == [True, False, True, True]


def test_probabilities_give_a_log_loss(tmp_path):
    given = {"prediction": ["a", "a"], "probability_a": [0.5, 0.75], "probability_b": [0.5, 0.25]}
    assert score(tmp_path, ["a", "b"], ("a", "b", "c"), given).metrics["log_loss"] == pytest.approx(
        math.log(8) / 2
    )


def test_a_column_of_probabilities_may_spell_its_class_as_python_does(tmp_path):
    given = "prediction,probability_1e-05,probability_1.0\n1e-05,1,0\n1.0,0,1\n"
    assert score(tmp_path, [1e-5, 1.0], ("0.00001", "1"), given).metrics["log_loss"] == 0


def test_numbers_give_rmse_and_mae(tmp_path):
    scored = score(tmp_path, [1, 2], (), "prediction\n4\n-2.0\n")
    assert scored.metrics == {"rows": 2, "rmse": math.sqrt(12.5), "mae": 3.5}
    assert scored.by_row["rmse"].tolist() == [9, 16]


@pytest.mark.parametrize(
    ("classes", "predictions", "cause"),
    [
        (("1", "2"), "prediction\n1\n", "row 2 has none"),
        (("1", "2"), {"prediction": [1, 2, 1]}, "extra one is row 3"),
        (("1", "2"), "prediction\n1\nsecret\n", "row 2 has `secret`"),
        (("1", "2"), {"prediction": [None, 1]}, "missing: row 1"),
        (("1", "2"), {"prediction": [[1], [2]]}, "must hold classes"),
        (("1", "2"), "secret\n1\n2\n", "one column called `prediction`"),
        (("1", "2"), "prediction\n1\n2,secret\n", "cannot be read"),
        (("1", "2"), "prediction,probability_secret\n1,1\n2,1\n", "names no class"),
        (("1", "2"), "prediction,probability_1,probability_2\n1,1,1\n2,1,1\n", "row 1 sums to 2"),
        (("1", "2"), "prediction,probability_1,probability_2\n1,2,-1\n2,0,1\n", "negative"),
        ((), "prediction\n1\nsecret\n", "must hold numbers"),
        ((), "prediction\n1\nnan\n", "row 2 has nan"),
        ((), "prediction\n1\n1e200\n", "too large"),
    ],
)
def test_bad_predictions_name_the_first_fault(tmp_path, classes, predictions, cause):
    with pytest.raises(BadPredictions, match=cause) as caught:
        score(tmp_path, [1, 2], classes, predictions)
    assert "secret" not in caught.value.sealed_message
