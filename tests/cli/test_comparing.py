"""From one sheet to the next, on the command line."""

import json
from pathlib import Path

import yaml

from tests.cli.shell import plain
from tests.support.small import sheet_text


def test_a_dry_run_and_a_diff_of_two_sheets(lab, author):
    lab.author.stage(sheet_text("elder", config={"coordinates": 64}))
    Path("next.yaml").write_text(sheet_text("younger", config={"coordinates": 16}, parent="elder"))
    assert "nothing is staged" in author("sheet stage next.yaml --dry-run")
    assert "no sheet called younger" in author.refused("sheet diff elder younger")
    author("sheet stage next.yaml")
    assert "config.coordinates 64 16" in " ".join(author("sheet diff elder younger").split())
    assert "Nothing changed" in author("sheet diff elder 1 1")
    assert "Children younger" in " ".join(author("sheet show elder").split())


def test_a_file_comes_back_as_it_was_written_and_a_second_reviewer_sees_the_diff(lab, author, reviewer):
    text = "# Why\tnot\n" + yaml.safe_dump(json.loads(sheet_text("again", config={"coordinates": 48})))
    lab.make_fit(text)
    assert author("sheet get again") == text
    lab.author.stage(text.replace("noise: 4", "noise: 6"), "wider")
    assert "was reviewed key before after noise 4 6" in " ".join(plain(reviewer("sheet show again")).split())
