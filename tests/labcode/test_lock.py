import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from keepgate.files import digest_of
from keepgate.labcode.archive import CodeError
from keepgate.labcode.lock import lock_folder, locked_requirements
from tests.labcode.folders import wheel, write

OURS = f"3.{sys.version_info.minor}"
PROJECT = '[project]\nname = "lab"\nversion = "1"\n'
HASH = " --hash=sha256:" + "0" * 64


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """An index on disk with two releases of `tool`. Gives the later one's digest."""
    folder = tmp_path_factory.mktemp("uv")
    wheels = [wheel(folder / "index" / "tool", "tool", version) for version in ("1.0", "2.0")]
    links = "".join(f'<a href="{each.name}#sha256={digest_of(each)}">{each.name}</a>' for each in wheels)
    write(folder, {"index/tool/index.html": links})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UV_DEFAULT_INDEX", (folder / "index").as_uri())
        patch.setenv("UV_CACHE_DIR", str(folder / "cache"))
        patch.setenv("UV_PYTHON", sys.executable)
        # Or uv would start every Python on this machine, in search of a version that a test names.
        patch.setenv("PATH", str(Path(sys.executable).parent))
        yield digest_of(wheels[-1])


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "tool\n"},
        {"requirements.txt": "# saved by PowerShell\r\ntool\r\n".encode("utf-16")},
        {"requirements.txt": "-e .\ntool\n", "pyproject.toml": PROJECT},
        {"requirements.txt": "tool\n", "pyproject.toml": "[tool.ruff]\n"},
        {"pyproject.toml": PROJECT + 'dependencies = ["tool"]\n'},
        {"train.py": '# /// script\r\n# dependencies = [\r\n#   "tool",\r\n# ]\r\n# ///\r\nimport tool\r\n'},
    ],
)
def test_every_way_to_name_a_dependency_gives_one_lock(tmp_path, index, files):
    python, lock = lock_folder(write(tmp_path / "lab", files), ["train.py"])
    assert (python, lock.split()) == (OURS, ["tool==2.0", "\\", f"--hash=sha256:{index}"])


@pytest.mark.parametrize("beside", [{}, {"pyproject.toml": PROJECT}])
def test_a_list_of_dependencies_that_is_not_read_is_not_passed_over(tmp_path, index, beside):
    folder = write(tmp_path / "lab", {"python_env.yaml": "dependencies: [tool]\n"} | beside)
    with pytest.raises(CodeError, match=r"python_env\.yaml; list them in .*requirements\.txt"):
        lock_folder(folder, [])
    assert lock_folder(write(folder, {"requirements.txt": ""}), []) == (OURS, "")


def test_a_uv_lock_is_followed_and_a_stale_one_refused(tmp_path, index):
    folder = write(tmp_path / "lab", {"pyproject.toml": PROJECT + 'dependencies = ["tool"]\n'})
    subprocess.run([find_uv_bin(), "lock", "-q", "--upgrade-package", "tool==1.0"], cwd=folder, check=True)
    assert locked_requirements(lock_folder(folder, [])[1]) == ["tool==1.0"]
    write(folder, {"pyproject.toml": PROJECT + 'dependencies = ["tool>1"]\n'})
    with pytest.raises(CodeError, match="uv lock"):
        lock_folder(folder, [])


def test_a_wheel_in_the_folder_is_locked_and_an_unknown_name_is_explained(tmp_path, index):
    made = wheel(tmp_path / "lab" / "wheels", "mine")
    folder = write(tmp_path / "lab", {"requirements.txt": f"./wheels/{made.name}\n"})
    assert digest_of(made) in lock_folder(folder, [])[1]
    with pytest.raises(CodeError, match="toool"):
        lock_folder(write(folder, {"requirements.txt": "toool\n"}), [])


@pytest.mark.parametrize(
    ("files", "python"),
    [
        ({}, OURS),
        ({".python-version": "# not 3.9\r\ncpython@3.11.4\r\n"}, "3.11"),
        ({"train.py": '# /// script\n# requires-python = ">=3.10.2,<3.11"\n# ///\n'}, "3.10"),
    ],
)
def test_the_python_version_is_the_folders_or_the_nearest_to_ours(tmp_path, index, files, python):
    assert lock_folder(write(tmp_path, files), ["train.py"]) == (python, "")


@pytest.mark.parametrize(
    "line",
    [
        "tool==1",
        "tool>=1" + HASH,
        "tool @ git+https://user:secret@example.com/tool" + HASH,
        "--index-url https://example.com" + HASH,
        "../tool-1-py3-none-any.whl" + HASH,
        "tool==1" + HASH + " --config-settings a=b",
    ],
)
def test_a_lock_may_say_nothing_but_what_a_hash_pins(line):
    with pytest.raises(CodeError, match="no hash pins it") as refusal:
        locked_requirements(line)
    assert "secret" not in str(refusal.value)
