import pytest

from keepgate.errors import KeepgateError
from keepgate.labcode.package import package_of
from tests.labcode.folders import write


def test_staging_refuses_only_a_script_that_windows_line_endings_would_break(tmp_path):
    write(tmp_path / "lab", dict.fromkeys(("fit.sh", "fit", "fit.py"), "#!/bin/sh\r\n"))

    def package(command):
        text = f"trainer: {{code: lab, train: {command}, predict: python fit}}"
        return package_of(text, tmp_path / "sheet.yaml", tmp_path)

    assert package("./fit.py")
    for command in ("bash fit.sh", "./fit"):
        with pytest.raises(KeepgateError, match="CRLF"):
            package(command)
