"""What a trainer's code digest covers."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import keepgate_kernels
import keepgate_workers
from keepgate_kernels import digest
from keepgate_kernels.tensors import to_file
from keepgate_kernels.trainers import TRAINERS
from tests.kernels.imports import loaded_by

EVERY = set(TRAINERS)
ADAPTER = "../keepgate_workers/adapters/builtin.py"
COMPILED = shutil.ignore_patterns("__pycache__")
EDITS = [
    ("trainers.py", "# a comment\nOTHER = 1", set()),
    ("conformance.py", "OTHER = 1", set()),
    ("rows.py", '\n# a comment, with a "quote\n"""A docstring\nof two lines."""', set()),
    ("include/portable.cuh", "// a comment", set()),
    (ADAPTER, "# a comment", set()),
    (ADAPTER, "OTHER = 1", EVERY),
    ("rows.py", 'OTHER = "# no comment"', EVERY),
    ("include/portable.cuh", "int other;", EVERY),
    ("include/loss.cuh", "int other;", {"discrete", "float_hinge"}),
    ("jump/sweep.cuh", "int other;", {"discrete"}),
    ("discrete/schedule.py", "OTHER = 1", {"discrete"}),
    ("hinge/gradient.cuh", "int other;", {"float_hinge"}),
    ("ngram/document.cuh", "int other;", {"ngram"}),
    ("hinge/__init__.py", "OTHER = 1", {"float_hinge"}),
]


@pytest.fixture
def copy(tmp_path, monkeypatch):
    for package in (keepgate_kernels, keepgate_workers):
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__, ignore=COMPILED)
    monkeypatch.setattr(keepgate_kernels, "__path__", [str(tmp_path / "keepgate_kernels")])
    monkeypatch.setattr(keepgate_workers.__spec__, "origin", str(tmp_path / "keepgate_workers/__init__.py"))
    return tmp_path / "keepgate_kernels"


def digests():
    return {name: dataclasses.replace(trainer).code_digest for name, trainer in TRAINERS.items()}


def test_an_edit_changes_the_digests_of_just_the_trainers_that_it_can_affect(copy):
    before = digests()
    for name, addition, affected in EDITS:
        text = (copy / name).read_text()
        (copy / name).write_text(f"{text}{addition}\n")
        assert {name for name, now in digests().items() if now != before[name]} == affected, (name, addition)
        (copy / name).write_text(text)


def test_a_string_that_is_an_argument_is_no_docstring(copy):
    found = []
    for word in ("one", "two"):
        (copy / "errors.py").write_text(f'OTHER = str(\n    """{word}\n    """\n)\n')
        found.append(digests()["discrete"])
    assert found[0] != found[1]


@pytest.mark.parametrize("name", TRAINERS)
def test_every_module_that_a_job_loads_is_covered(name):
    module = TRAINERS[name].job.partition(":")[0]
    assert {"job.py", "device.py"} < loaded_by(module) < digest.covered(module).keys()


def test_an_array_that_is_not_contiguous_is_saved_as_it_reads():
    table = np.arange(12).reshape(3, 4)
    arrays = {"turned": table.T, "strided": table[:, ::2]}
    loaded = safetensors.numpy.load(to_file(arrays))
    assert all(np.array_equal(loaded[name], array) for name, array in arrays.items())
