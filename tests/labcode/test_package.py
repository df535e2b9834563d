import tarfile

from keepgate.labcode.package import package_of
from tests.labcode.folders import write


def test_weights_stay_out_of_the_archive_even_as_links_or_copies(tmp_path):
    write(tmp_path, {"lab/a.py": "", "lab/one.bin": "same", "lab/two.bin": "same", "far.bin": "far"})
    (tmp_path / "lab/link.bin").symlink_to("../far.bin")
    weights = "{one: lab/one.bin, two: lab/two.bin, link: lab/link.bin}"
    text = f"trainer: {{code: lab, train: a.py, predict: a.py, weights: {weights}}}"
    package = package_of(text, tmp_path / "sheet.yaml", tmp_path)
    assert package.files[package.pins.weights["link"]].read_text() == "far"
    with tarfile.open(package.files[package.pins.archive]) as archive:
        assert archive.getnames() == ["a.py"]
