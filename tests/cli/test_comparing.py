"""From one sheet to the next, on the command line."""

from pathlib import Path

from tests.support.small import sheet_text


def test_a_dry_run_and_a_diff_of_two_sheets(lab, author):
    lab.author.stage(sheet_text("elder", config={"coordinates": 64}))
    Path("next.yaml").write_text(sheet_text("younger", config={"coordinates": 16}, parent="elder"))
    assert "nothing is staged" in author("sheet stage next.yaml --dry-run")
    assert "no sheet called younger" in author.refused("sheet diff elder younger")
    author("sheet stage next.yaml")
    assert "config.coordinates 64 16" in " ".join(author("sheet diff elder younger").split())
    assert "Nothing changed" in author("sheet diff elder 1 1")
