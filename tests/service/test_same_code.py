"""A repeat is known for one, whatever else has come to lie in the lab's folder."""

import pytest

from keepgate.canonical import canonical_json, sha256_hex
from keepgate.rules.standing import failed_before
from keepgate.sheet.model import load_sheet
from tests.labcode.folders import write
from tests.service.test_code import client_of
from tests.support.small import sheet_text

TRAINER = {"code": ".", "train": "python train.py", "predict": "python predict.py"}
SETTINGS = "name: small\nextends: base\nconfig: {depth: 2}\n"


@pytest.fixture
def stage(desk, tmp_path):
    """Stages a sheet that lies in its code's folder, having added these files."""
    folder = write(tmp_path / "mylab", {"train.py": "", "predict.py": "", "small.yaml": SETTINGS})

    def stage(name, files):
        write(folder, files | {f"{name}.json": sheet_text(name, trainer=TRAINER, config={})})
        client_of(desk, "lab-a").stage(folder / f"{name}.json")
        return load_sheet(desk.entries("staged")[-1]["data"]["sheet"])

    return stage


def repeats(sheet, earlier):
    return bool(failed_before(sheet, [(earlier, list(earlier.arms))]))


def test_other_sheets_are_no_part_of_the_code(desk, stage):
    first = stage("first", {})
    drafts = {"wider.yml": "name: wider\nextends: first", "old/x.yaml": "name: x\nextends: gone\nbars: {}"}
    second = stage("second", drafts)
    assert second.code == first.code
    listed = [file["path"] for file in desk.get("sheets/second/code")["listing"]]
    assert listed == ["predict.py", "small.yaml", "train.py"]

    pins = first.lab_code.model_dump(exclude={"program"})
    assert first.code == {"lab_code": sha256_hex(canonical_json(pins))}
    before_programs = load_sheet(canonical_json(first.model_dump() | {"lab_code": pins}))
    assert repeats(second, before_programs)


def test_notes_and_logs_make_no_other_experiment_but_code_and_settings_do(stage):
    first = stage("first", {"README.md": "one"})
    strays = {"README.md": "two", "notes.txt": "", "out/train.log": "", "first.json~": "", "a.ipynb": ""}
    noted = stage("noted", strays)
    assert noted.code != first.code and repeats(noted, first)
    assert not repeats(stage("tuned", {"small.yaml": SETTINGS.replace("2", "3")}), first)
    assert not repeats(stage("added", {"small.yaml": SETTINGS, "notes.py": ""}), first)
