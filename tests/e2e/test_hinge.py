"""Float hinge sheets through a real service and worker."""

from importlib.resources import files

import pytest
import yaml

from keepgate.errors import KeepgateError
from keepgate_workers.replay import replay
from tests.support.small import sheet_text

SMALL = {"batches": 40, "batch_rows": 64}


@pytest.fixture(scope="module")
def lab(working_lab):
    return working_lab


def float_sheet(name, config=SMALL, **changes):
    return sheet_text(name, trainer="float_hinge", config=config, **changes)


def test_the_shipped_sheet_runs_with_its_discrete_control_and_the_gap_bar(lab):
    shipped = yaml.safe_load((files("keepgate_sheets") / "float-hinge.yaml").read_text())
    small = {"device": "host", "config": shipped["config"] | SMALL, "checkpoints": [20], "seeds": [1, 2]}
    sheet = lab.decide(yaml.safe_dump(shipped | small | {"name": "floats"}))

    assert sheet["verdict"] == "negative"
    gap_bars = [bar for bar in sheet["bars"] if bar["name"] == "export_gap_band"]
    assert sorted(bar["arm"] for bar in gap_bars) == ["eight", "eight", "one", "one"]
    runs = lab.runs("floats")
    assert sorted(arm for arm, _ in runs) == ["bvg", "bvg", "eight", "eight", "one", "one"]
    floats = [run for (arm, _), run in runs.items() if arm != "bvg"]
    for run in floats:
        points = run["record"]["checkpoints"]
        assert [point["step"] for point in points] == [0, 20, 40]
        for metrics in (point["metrics"] for point in points):
            assert metrics["export_gap"] == metrics["float_top1"] - metrics["top1"]
    assert replay(lab.owner, floats[0]["id"])["matches"]


def test_a_run_that_diverges_ends_in_blocked(lab):
    sheet = lab.decide(float_sheet("wild", SMALL | {"learning_rate": 1e29}))
    assert sheet["verdict"] == "blocked"
    assert "lower learning_rate" in sheet["arms"]["a"]["reason"]


@pytest.mark.parametrize(
    "bar", ["float_top1 > start.float_top1", "float_top1 > 9 or top1 > 9", "top1 + export_gap > 9"]
)
def test_float_scores_alone_cannot_be_the_bar(lab, bar):
    with pytest.raises(KeepgateError, match="float"):
        lab.author.stage(float_sheet("floats-only", bars={"floats": bar}))
