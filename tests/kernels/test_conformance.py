"""The conformance command, on a case written from the plain reference."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from keepgate_kernels.conformance import main
from tests.kernels import reference as ref
from tests.kernels import samples


def tables(state):
    codes = ["".join(f"{ref.ID[root]:x}" for root in code) for code in state.codes]
    return {"codes": codes, "frames": list(state.values), "gates": [0] * len(state.values)}


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    state = ref.state_of(samples.random_model(rng, 12, context=9))
    rows = samples.random_rows(rng, 12, 9, 5)
    losses, move = ref.propose(state, ref.eligible(state, rows), 48)
    after, _ = ref.moved(state, 48, move)
    return {
        **{"name": "sample", "vocabulary": 12, "blocks": 4, "context": 9, "kept_cells": 8, "objective": "A"},
        **tables(state),
        "read": {"kind": "route"},
        "rows": [row for row, _ in rows],
        "targets": [target for _, target in rows],
        "evaluate": ref.results(state, rows),
        "proposals": [{"kind": "frame", "index": 0, "losses": losses, "chosen": move}],
        "trajectory": {"coordinates": [["frame", 0]], "chosen": [move], **tables(after)},
    }


def replay(folder, device, text):
    (folder / "cases.jsonl").write_text(text)
    return CliRunner().invoke(main, [str(folder / "cases.jsonl"), "--device", device.kind])


def test_a_true_case_passes(tmp_path, device, case):
    result = replay(tmp_path, device, f"\ufeff{json.dumps(case)}\r\n\r\n")
    assert (result.exit_code, result.output) == (0, f"1 of 1 cases match on {device.kind}\n")


@pytest.mark.parametrize(
    "path",
    [
        ("evaluate", 4, "T"),
        ("proposals", 0, "losses", 15),
        ("trajectory", "frames", 3),
        ("trajectory", "chosen", 0),
    ],
)
def test_one_wrong_value_fails(tmp_path, device, case, path):
    holder = case
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] ^= 1
    result = replay(tmp_path, device, json.dumps(case))
    assert result.exit_code == 1 and "0 of 1 cases" in result.output


@pytest.mark.parametrize(("text", "message"), [("", "0 of 0"), ("\n{}", "line 2 is not a conformance case")])
def test_a_file_with_no_cases_fails(tmp_path, device, text, message):
    result = replay(tmp_path, device, text)
    assert result.exit_code == 1 and message in result.output
