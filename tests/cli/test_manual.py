"""Holds the README and docs/ to the product: their commands, links and examples."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest
import yaml

from keepgate.cli import MODULES, main
from keepgate.rules.results_file import judge_files
from keepgate.sheet.links import OtherSheets
from keepgate.sheet.parse import parse_sheet
from tests.service.datasets.test_tables import as_csv
from tests.support.small import sheet_text

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBERS = dict.fromkeys(("RUN", "ID", "N", "SECONDS"), "1")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [body for kind, body in FENCED.findall((ROOT / page).read_text()) if kind == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def command_lines(code):
    """The words of each call of `keepgate` in some shell code, up to a redirection or the next command."""
    for line in code.replace("\\\n", " ").splitlines():
        for call in re.findall(r"(?:^|\s)keepgate ((?:\"[^\"]*\"|[^&|>#;])+)", line):
            yield shlex.split(call)


def resolve(words):
    """The command that the first words name, and the words that are left for it."""
    command = main
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        name, *words = words
        command = command.get_command(click.Context(command), name)
        assert command, f"there is no command {name}"
    return command, words


@every_page
def test_every_command_line_parses(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)
    inline = re.findall(r"`([^`]+)`", prose(page).replace("\n", " "))
    for words in command_lines("\n".join([*blocks(page, "sh"), *inline])):
        command, rest = resolve(words)
        # A command that is only named, as in "`keepgate verify` checks it", needs no arguments.
        if rest:
            command.make_context(" ".join(words), [NUMBERS.get(word, word) for word in rest])
    # Tables leave out the word `keepgate`, and give a synopsis such as `runs [NAME] [--csv]`.
    for synopsis in (
        text for text in inline if text.split(" ")[0] in MODULES and " --" in text.replace("[", "")
    ):
        command, _ = resolve(synopsis.split())
        known = {flag for parameter in command.params for flag in parameter.opts}
        assert set(re.findall(r"--[\w-]+", synopsis)) <= known, synopsis


@every_page
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", prose(target))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                link
            )


def test_the_readme_lists_every_page_and_extra():
    readme = (ROOT / "README.md").read_text()
    index = readme.partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in index] == []
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert [extra for extra in extras if f"`{extra}`" not in readme] == []


@pytest.mark.parametrize("page", ["docs/sheets.md", "docs/workers.md"])
def test_every_piece_of_a_sheet_is_valid(page):
    pieces, whole = blocks(page, "yaml"), json.loads(sheet_text("whole"))
    assert pieces
    for piece in pieces:
        piece = re.sub(r"digest: [A-Z][\w-]+", f"digest: {'ab' * 32}", piece)
        missing = whole.keys() - yaml.safe_load(piece).keys()
        text = piece + "".join(f"{key}: {json.dumps(whole[key])}\n" for key in missing)
        parse_sheet(text, others=OtherSheets(written=lambda _name: json.dumps(whole)))


def test_the_results_file_is_judged():
    (results,) = blocks("docs/rules.md", "json")
    bars = {"beats": "wins(unigram) > losses(unigram)"}
    sheet = sheet_text("judged", arms={"A": {}}, config={"batches": 2048}, bars=bars)
    assert [rule.holds for rule in judge_files(sheet, results).rules] == [True, None]


def test_the_kernels_run_as_a_library(capsys):
    (example,) = blocks("docs/model.md", "python")
    exec(example, {})
    assert "top1" in capsys.readouterr().out


def follow(page, shell_for, real, passphrase=""):
    """Runs a page's commands, with `real` words for those that it makes up. Gives what they printed."""
    shown = []
    for words in command_lines("\n".join(blocks(page, "sh"))):
        # These two run until they are stopped; the tutorial's test and tests/workers start them.
        if words[0] not in ("serve", "worker"):
            asks = any(parameter.name == "piped" for parameter in resolve(words)[0].params)
            line = [real.get(word, word) for word in words] + ["--passphrase-stdin"] * asks
            shown.append(shell_for(words[0])(shlex.join(line), stdin=passphrase))
    return "".join(shown)


def test_the_pages_on_datasets_can_be_followed(author):
    rows = [
        {"writer": n % 30, "patient": n % 30, "age": n, "target": n % 3, "outcome": n % 2} for n in range(99)
    ]
    Path("table.csv").write_text(as_csv(rows))
    Path("chats.jsonl").write_text(blocks("docs/text.md", "json")[0])
    for n in range(20):
        Path(f"photos/{n % 2}").mkdir(parents=True, exist_ok=True)
        Path(f"photos/{n % 2}/{n}.png").write_bytes(bytes([n, 0]))
    real = {"digits.csv": "table.csv", "visits.csv": "table.csv", "photos/": "photos", "src/": "chats.jsonl"}
    first = [
        next(command_lines(blocks(f"docs/{page}.md", "sh")[0])) for page in ("datasets", "tables", "text")
    ]
    lines = [
        [real.get(word, word) for word in words]
        for words in [*first, ["dataset", "add", "photos", "photos/"]]
    ]
    shown = "".join(author(shlex.join(words)) for words in lines)
    assert re.findall(r"Kind +(\w+)", shown) == ["table", "table", "text", "files"]
    assert re.search(r"Subsets +old \(\d+ panel rows\)", shown)


def test_the_how_to_pages_can_be_followed(lab, owner, reviewer):
    lab.decide(sheet_text("pilot"))
    real = {
        "lab-a": "lab-b",
        "budget": "manual",
        "costly": "manual",
        "1f0c9a7e": lab.author.stage(sheet_text("k16"))["digest"][:8],
        "42": "1",
        "7": str(next(lab.owner.runs("pilot"))["id"]),
        "KEY": lab.owner_key,
        "HASH": lab.owner.ledger_head()["hash"],
    }

    def shell_for(command):
        return reviewer if command == "review" else owner

    shown = follow("docs/gate.md", shell_for, real, lab.passphrase)
    assert "is fit" in shown and "Lifted the hold" in shown and "verifies" in shown
    assert "verifies" in follow("docs/verify.md", shell_for, real)
    assert "replays exactly" in follow(
        "docs/workers.md", shell_for, real | {"pod-1": "pod-2"}, lab.passphrase
    )
