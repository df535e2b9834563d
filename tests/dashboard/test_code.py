from tests.labcode.folders import write
from tests.service.test_code import stage  # noqa: F401


def test_a_labs_code_and_its_changes_are_shown_as_text(visit, stage, tmp_path):  # noqa: F811
    stage()
    write(tmp_path / "mylab", {"train.py": "one\n<script>\u202e\n", "a&b #1.py": "<b>"})
    stage(reason="more")
    browser = visit("lab-b")
    assert "sheets/s/code" in browser.get("/sheets/s").text
    page = browser.get("/sheets/s/code").text
    assert "<del>two</del><ins>&lt;script&gt;\\u202e</ins>" in page
    assert "path=a%26b+%231.py" in page
    assert ">&lt;b&gt;</pre>" in browser.get("/sheets/s/code/view?path=a%26b+%231.py").text
    download = browser.get("/sheets/s/code/file?path=train.py&revision=1")
    assert (download.text, download.headers["content-type"]) == ("one\ntwo\n", "application/octet-stream")
